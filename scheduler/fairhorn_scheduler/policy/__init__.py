"""The decisions, one policy to a module. Each owns its state, and none imports another."""
