"""The threads of one machine, and the shards of several."""
