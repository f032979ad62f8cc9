"""Network topology. `wishes` reads each dialect, and `network` turns that into the scheduler's parts."""
