"""From user input to columns, features, bins and the tiles that the grower reads."""
