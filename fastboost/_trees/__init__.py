"""Growing the trees of one stage."""
