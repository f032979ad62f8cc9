"""What is scarce about volumes: a node's attachments, and existing volumes that no claim has yet.

Both reach the scheduler as resources of a node, so that gangs, reservations and preemption heed them.
"""
