"""The read side. Only the files here read the core on behalf of the server and the command line."""
