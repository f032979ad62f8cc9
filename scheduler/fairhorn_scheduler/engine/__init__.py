"""Takes commands in, runs the pass, and commits. Only this layer changes the books."""
