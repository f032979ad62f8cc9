"""Gangs, in the dialects that users and operators write."""

from fairhorn_shims.kube.gangs.roster import Gangs
from fairhorn_shims.kube.gangs.task_groups.gang import AwaitsPlaceholders

__all__ = ["AwaitsPlaceholders", "Gangs"]
