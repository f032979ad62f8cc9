"""What the shim knows of a pod or an application beyond what the API server holds."""

from dataclasses import dataclass, field

from fairhorn_contract.constraints import Constraints
from fairhorn_shims.client import Allocation, ReleaseRequested
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.translate.applications import ApplicationSpec
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kubeapi import Backoff


@dataclass(slots=True, eq=False)
class App:
    # The scheduler's name for it: the spec's ID, unless another application has that.
    id: str
    spec: ApplicationSpec
    members: dict[str, "PodRecord"] = field(default_factory=dict)
    # The scheduler has it. Until then, and again once it has ended, the next pod sets the spec.
    live: bool = False
    originator: str = ""
    # Where the scheduler put it, once something has asked.
    queue: str = ""


@dataclass(slots=True, eq=False)
class Placement:
    """A node for a pod that the watch does not show there yet."""

    node: str
    # A request to bind has been sent, so the pod may be there.
    attempted: bool = False
    confirmed: bool = False
    # What to tell the pod, if binding it has been failing for some time.
    trouble: str = ""


@dataclass(frozen=True, slots=True)
class Waiting:
    """A `PodScheduled=False` condition."""

    reason: str
    message: str
    estimated_start: float | None = None
    # Where its victims are making room.
    nominated_node: str = ""


@dataclass(slots=True, eq=False)
class PodRecord:
    """A pod that takes room or asks for it: any that is owned or bound, and has not finished."""

    pod: Pod
    owned: bool
    # How many pods the shim had seen before this one.
    arrival: int = 0
    app: App | None = None
    # What the scheduler was last sent, and the node on which it has the pod.
    allocation: Allocation | None = None
    constraints: Constraints | None = None
    allocated_on: str = ""
    placement: Placement | None = None
    # Why it is kept from the scheduler now, and why it is to be until a timer says otherwise.
    held: Held | None = None
    paused: Held | None = None
    backoff: Backoff | None = None
    # Why the scheduler would not have it. A pending pod fails for that; a bound one counts as foreign.
    rejection: str = ""
    # The reason and message with which it is being marked Failed.
    failure: tuple[str, str] | None = None
    stopping: ReleaseRequested | None = None
    # It is past its grace period on a node that does not answer, and counts as foreign.
    stranded: bool = False

    @property
    def uid(self) -> str:
        return self.pod.metadata.uid

    @property
    def fraction_of_second(self) -> str:
        return fraction_of_second(self.arrival)

    @property
    def node(self) -> str:
        """Where it is, or is about to be."""
        return self.pod.spec.node_name or (self.placement.node if self.placement else "")

    @property
    def bound(self) -> bool:
        return bool(self.pod.spec.node_name or (self.placement and self.placement.confirmed))


def fraction_of_second(arrival: int) -> str:
    """For a creation time, which Kubernetes gives in seconds: keeps the objects of one second in order."""
    return f".{arrival % 10**6:06}"
