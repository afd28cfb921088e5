"""Training: the stage loop, a rule for each algorithm, losses and stopping."""
