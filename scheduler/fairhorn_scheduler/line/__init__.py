"""The order in which waiting work is served, and which of it is worth trying."""
