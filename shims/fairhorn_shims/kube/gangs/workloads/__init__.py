"""Gangs that need no PodGroup, because the pods and their owners say as much."""
