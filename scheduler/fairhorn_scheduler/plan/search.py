"""Where every question to the packer starts."""

from collections.abc import Mapping

from ..model.demand import Job, Refusal
from ..model.steps import Steps, within
from ..model.topology import requires_a_level
from .chooser import Chooser
from .division import Division
from .packer import Packer, Plan
from .topology.layout import has_topology
from .topology.packer import DomainPacker
from .trial import Trial

_MOST_STEPS = 5_000_000


def pack(
    trial: Trial, job: Job, chooser: Chooser, ceiling: Mapping[str, int] | None = None
) -> Steps[Plan | Refusal]:
    """A node for each ask, such that all fit at once. `ceiling` caps the total of a gang that has spares."""
    if has_topology(job) and not trial.partition.unlimited_node:
        search = DomainPacker(trial, job, chooser, ceiling or {}).pack()
        outcome = yield from within(trial.meter, _MOST_STEPS, search)
        # A level that is only preferred must not be why a search gives up.
        if outcome or requires_a_level((*job.asks, *job.spares)):
            return outcome or Refusal(gave_up=True)
    if job.demand.is_divisible and not trial.partition.unlimited_node:
        search = Division(trial, job.asks[0], chooser, job.demand.total).whole()
    else:
        search = Packer(trial, chooser, ceiling or {}).pack(job)
    return (yield from within(trial.meter, _MOST_STEPS, search)) or Refusal(gave_up=True)
