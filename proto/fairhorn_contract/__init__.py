"""What the core and the shims must agree on besides the protocol: names, formats and bounds. Internal."""
