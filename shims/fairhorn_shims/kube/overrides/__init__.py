"""An operator's holds, priorities and moves, as they apply to Kubernetes' jobs."""
