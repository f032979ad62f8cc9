"""What every dialect provides: which gang a pod is in, and what that gang tells the scheduler."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.client import Allocation, Event
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.gangs.successes import Successes
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import App, PodRecord
from fairhorn_shims.kube.topology.positions import Position
from fairhorn_shims.kube.topology.wishes import Wish
from fairhorn_shims.kube.translate.applications import ApplicationSpec
from fairhorn_shims.kube.translate.hold import SILENT, Held
from fairhorn_shims.kubeapi import WorkQueue

GangKey = tuple[str, str]  # the namespace, and the application's ID

# A step looks at every member, so the changes of a burst share one.
_COALESCE_SECONDS = 0.05
_COALESCE_SECONDS_PER_POD = 0.0002
# A controller makes the pods of one run in closer succession than this.
_PEERS_SECONDS = 2.0


@dataclass(frozen=True)
class Surroundings:
    context: Context
    mirror: Mirror
    steps: WorkQueue[GangKey]
    # The gang of that dialect and key, which is made if there is none.
    gang: Callable[["Dialect", GangKey], "Gang"]
    # Asks again which gang a pod is in, because that depends on some other object which has changed.
    regroup: Callable[[Pod], None]
    # Whether a pod names a gang in a dialect that goes before this one.
    outranked: Callable[["Dialect", Pod], bool]
    # The tags for the network topology that a pod of a gang asks for. None of them if it cannot be kept.
    topology_tags: Callable[[Pod, "Gang"], Mapping[str, str]]


class Dialect(ABC):
    def __init__(self, around: Surroundings) -> None:
        self.around = around

    @abstractmethod
    def gang_id(self, pod: Pod) -> str:
        """The application of the gang that a pod names in this dialect. Empty if it names none."""

    @abstractmethod
    def new_gang(self, key: GangKey) -> "Gang": ...

    async def run(self) -> None:  # noqa: B027
        """Background work, until cancelled."""

    async def synced(self) -> None:  # noqa: B027
        """Return once the dialect's own objects have been listed."""

    def require_supported(self, pod: Pod) -> None:  # noqa: B027
        """Raises Held if the dialect's objects ask what cannot be done for a pod, whatever its gang."""

    def wishes(self, pod: Pod) -> Iterable[Wish]:
        """What the pod's group asks of the network. May raise Held."""
        return ()

    def owners_annotations(self, pod: Pod) -> Mapping[str, str]:
        """Those that count as the pod's own."""
        return {}

    def position(self, pod: Pod) -> Position | None:
        """If the pod's labels do not tell it all."""
        return None

    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec:
        """For a pod that names no PodGroup or task group. May raise Held, unless the pod has a node."""
        return spec

    def gang_over(self, key: GangKey) -> None:  # noqa: B027
        """A gang of any dialect has been forgotten."""


class Gang(ABC):
    """One gang, which is one application. The hooks are those of `Extension`, for its own pods."""

    def __init__(self, around: Surroundings, key: GangKey, role: Callable[[Pod], str]) -> None:
        self.key = key
        self.namespace, self.id = key
        self.pods: dict[str, Pod] = {}
        """By uid, oldest first. Finished and foreign pods are among them."""
        self.arrivals: dict[str, float] = {}
        """When each was first seen, by the monotonic clock."""
        self.last_departure = 0.0
        self.successes = Successes(role)
        self.app: App | None = None
        self.context = around.context
        self.mirror = around.mirror
        self.topology_tags = around.topology_tags
        self._steps = around.steps
        self._resubmissions = 0
        self._awaits_peers = False

    @property
    def application_id(self) -> str:
        return f"{self.id}~{self._resubmissions}" if self._resubmissions else self.id

    @property
    def is_over(self) -> bool:
        return not self.pods and self.app is None

    @property
    def holds_room(self) -> bool:
        """Whether the scheduler keeps room for pods of it that have no node yet."""
        return False

    def put_pod(self, pod: Pod) -> None:
        self.pods[pod.metadata.uid] = pod
        self.arrivals.setdefault(pod.metadata.uid, time.monotonic())
        self.successes.observe(pod)
        self.touch()

    def remove_pod(self, uid: str) -> None:
        del self.pods[uid], self.arrivals[uid]
        self.last_departure = time.monotonic()
        self.successes.pod_gone(uid)
        self.touch()

    def records(self) -> Iterator[PodRecord]:
        """Of the pods that this scheduler owns and that have not finished."""
        records = self.mirror.pods.records
        return (record for uid in self.pods if (record := records.get(uid)) and record.owned)

    def has_room(self, record: PodRecord) -> bool:
        """Whether a pod has one of this scheduler's nodes, and is there to stay."""
        node = self.mirror.nodes.get(record.node)
        return bool(node and node.owned) and not (record.pod.terminating or record.stopping)

    def live_members(self) -> list[PodRecord]:
        """The pods that run, or may yet."""
        return [record for record in self.records() if not record.pod.terminating]

    def starts_afresh(self, live: Sequence[PodRecord]) -> bool:
        """Whether nothing runs, and all the live pods came after the last success.

        They may be a retry, a Job's last pod, or the first pods of a whole new run.
        """
        latest = self.successes.latest
        return not any(self.has_room(each) or self.arrivals.get(each.uid, latest) < latest for each in live)

    def wait_for_peers(self, record: PodRecord) -> None:
        """Raises Held until it is clear how many pods have come, if successes would let a few start."""
        if not record.node and (self._awaits_peers or self._seconds_for_peers() > 0):
            self._awaits_peers = True
            self.touch()
            raise Held("it waits a moment for other new pods of its gang", reason=SILENT)

    def end_wait_for_peers(self) -> None:
        """For each step to call."""
        if not self._awaits_peers:
            return
        if (seconds := self._seconds_for_peers()) > 0:
            self.touch(after=seconds)
        else:
            self._awaits_peers = False
            self.mirror.pods.reconcile_all(record for record in self.records() if not record.node)

    def _seconds_for_peers(self) -> float:
        live = self.live_members() if self.successes.by_owner else []
        if not (live and self.starts_afresh(live) and self.succeeded([each.pod for each in live])):
            return 0.0
        newest = max(self.arrivals.values(), default=0.0)
        return newest + _PEERS_SECONDS - time.monotonic() if len(live) < self.size() else 0.0

    def touch(self, after: float = 0.0) -> None:
        """Ask for a step."""
        self._steps.add(
            self.key, after=after + _COALESCE_SECONDS + len(self.pods) * _COALESCE_SECONDS_PER_POD
        )

    def resubmit(self) -> None:
        """Submit the application afresh, because the scheduler fixes a gang's size when it is added."""
        app, pods, applications = self.app, self.mirror.pods, self.mirror.applications
        assert app is not None
        members = list(app.members.values())
        if self.holds_room or any(member.node for member in members):
            # An ID is free only once its old application is gone, and the members' room would look free
            # in between. Under another ID they are added first.
            self._resubmissions += 1
        for member in members:
            pods.withdraw(member)
            applications.leave(member)
        self.context.client.remove_application(app.id)
        applications.ended(app)
        pods.reconcile_all(members)

    @abstractmethod
    def size(self) -> int:
        """How many members a whole run starts with."""

    @abstractmethod
    def succeeded(self, live: Sequence[Pod]) -> Counter[str]:
        """By role, the members that have succeeded in the run that these pods belong to."""

    @abstractmethod
    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec: ...

    @abstractmethod
    def allocation_for(self, record: PodRecord, allocation: Allocation) -> Allocation: ...

    @abstractmethod
    def application_started(self) -> None: ...

    @abstractmethod
    async def step(self) -> None:
        """Catch up with whatever has changed."""

    def obstacle_to(self, wish: Wish, pod: Pod) -> tuple[str, str] | None:
        """Why this kind of gang cannot keep a required level, and the remedy."""
        return None

    def is_of_one_controller(self, pod: Pod) -> bool:
        """Whether the pods of another controller under the same owner would be another gang."""
        return False

    def started(self) -> None:  # noqa: B027
        """As in `Extension`."""

    def intercept(self, event: Event) -> bool:
        return False

    def application_ended(self) -> None:  # noqa: B027
        pass

    def asks_wait(self, asks: admin.WaitingAsks) -> None:  # noqa: B027
        """Some of its asks began to wait, or wait for another reason."""
