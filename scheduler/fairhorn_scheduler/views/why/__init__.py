"""Why work waits, when it will start, and what would happen to new work. The planner gives the facts."""
