"""Answers for people: what the scheduler says, with what only the shim knows, in Kubernetes' names."""
