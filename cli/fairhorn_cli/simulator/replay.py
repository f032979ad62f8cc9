"""Plays the resource manager to the real core, and jumps from each event to the next."""

import json
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from heapq import heappop, heappush
from itertools import count
from math import inf

from fairhorn_contract.tags import (
    CONSTRAINTS,
    FRACTION,
    GANG_MIN,
    MAX_RUNTIME,
    NAMESPACE,
    PARTS,
    RANK,
    TOPOLOGY,
)
from fairhorn_contract.topology import Part, Topology, encode_parts
from fairhorn_scheduler import (
    ApplicationSpec,
    AskSpec,
    Config,
    Placed,
    Rejected,
    Released,
    Scheduler,
    Termination,
)

from .model import GPU, Job, Node, levels_of

NO_QUEUE = "(rejected)"
_FUTILE_PREEMPTIONS = 1000  # of one task, with no job arriving or ending between them


@dataclass(slots=True)
class Stint:
    """One stay of a task on a node. Times count from the first submission."""

    task: int
    node: str
    asked: float
    start: float
    end: float
    preempted: bool = False


@dataclass(eq=False)
class History:
    """What became of a job."""

    job: Job
    submitted: float
    queue: str = NO_QUEUE
    stints: list[Stint] = field(default_factory=list)
    problem: str = ""  # why it never finished
    left_waiting: list[float] = field(default_factory=list)  # when each task asked that then never started


class _Active:
    def __init__(self, history: History, spec: AskSpec) -> None:
        self.history = history
        self.job = history.job
        self.spec = spec
        self.gang = history.job.gang
        self.asked: dict[int, float] = {}  # by task, as is `running`
        self.running: dict[int, Stint] = {}


def partition_of(config: Config) -> str:
    names = [partition.name for partition in config.partitions]
    if "default" not in names and len(names) != 1:
        raise Rejected("to be simulated it needs one partition, or one named default")
    return "default" if "default" in names else names[0]


def replay(
    jobs: Sequence[Job],
    nodes: Sequence[Node],
    config: Config,
    *,
    backfill: bool = True,
    progress: Callable[[int], None] = lambda _ended: None,
) -> list[History]:
    """In order of submission. `progress` is told how many jobs have ended. Raises Rejected for a bad node."""
    origin = min((job.submit for job in jobs), default=0.0)
    histories = [
        History(job, round(job.submit - origin, 3)) for job in sorted(jobs, key=lambda job: job.submit)
    ]
    _Replay(nodes, config, backfill, origin).run(histories, progress)
    return histories


class _Replay:
    def __init__(self, nodes: Sequence[Node], config: Config, backfill: bool, origin: float) -> None:
        self._core = Scheduler(config, epoch=origin)
        self._partition = partition_of(config)
        (self._reader,) = (each for each in self._core.reader.partitions() if each.name == self._partition)
        self._backfill = backfill
        (settings,) = (each for each in config.partitions if each.name == self._partition)
        self._model_attribute = settings.model_attribute(GPU)
        self._levels = levels_of(nodes)
        self._active: dict[str, _Active] = {}
        self._endings: list[tuple[float, int, _Active, Stint]] = []
        self._numbers = count()
        self._preempted_in_vain: dict[tuple[_Active, int], int] = {}
        for node in nodes:
            model = {self._model_attribute: node.gpu_model} if node.gpu_model else {}
            self._core.add_node(self._partition, node.name, node.capacity, {**node.attributes, **model})

    def run(self, histories: list[History], progress: Callable[[int], None]) -> None:
        arrivals = deque(histories)
        while (now := self._next_event(arrivals)) < inf:
            self._core.advance(now)
            while self._endings and self._endings[0][0] <= now:
                _, _, active, stint = heappop(self._endings)
                if active.running.get(stint.task) is stint:
                    self._finish(active, stint)
            while arrivals and arrivals[0].submitted <= now:
                self._arrive(arrivals.popleft())
            self._settle()
            progress(len(histories) - len(arrivals) - len(self._active))
        # Nothing runs and nothing more will come, so the reasons that remain are final.
        for asks in filter(None, self._reader.reasons()):
            history = self._active[asks.application_id].history
            history.problem = history.problem or asks.message
        for active in self._active.values():
            active.history.problem = active.history.problem or "it was never placed"
            active.history.left_waiting = list(active.asked.values())
        progress(len(histories))

    def _next_event(self, arrivals: deque[History]) -> float:
        deadline = self._core.next_deadline()
        return min(
            arrivals[0].submitted if arrivals else inf,
            self._endings[0][0] if self._endings else inf,
            inf if deadline is None else deadline,
        )

    def _arrive(self, history: History) -> None:
        job = history.job
        tags = {}
        if job.gpu_models:
            test = {"key": self._model_attribute, "op": "in", "values": job.gpu_models}
            tags[CONSTRAINTS] = json.dumps({"version": 1, "nodes": [[[test]]]})
        if job.portion:
            tags[FRACTION] = f"{job.portion.resource}={job.charge(job.portion.resource)}"
        if self._backfill and job.declared_runtime:
            tags[MAX_RUNTIME] = f"{job.declared_runtime:.3f}s"
        spec = AskSpec(job.resources, job.priority, tags, preemptible=True, may_preempt=True)
        active = self._active[job.name] = _Active(history, spec)
        active.asked = dict.fromkeys(range(job.count), self._core.now)
        self._preempted_in_vain.clear()
        self._submit(active)

    def _submit(self, active: _Active) -> None:
        job = active.job
        # The built-in configuration makes a queue of the namespace, so there a job gets the one it names.
        tags = {NAMESPACE: job.namespace or job.queue or "default"}
        if active.gang > 1:
            tags[GANG_MIN] = str(active.gang)
        if job.required_topology or job.preferred_topology:
            tags[TOPOLOGY] = Topology(self._levels, job.required_topology, job.preferred_topology).encode()
        try:
            self._core.add_application(
                self._partition, ApplicationSpec(job.name, job.queue, job.user or "nobody", job.groups, tags)
            )
            if accepted := self._reader.application(job.name):
                active.history.queue = accepted.queue
            for task in active.asked:
                self._core.submit(self._partition, job.name, str(task), self._spec_of(active, task))
        except Rejected as rejection:
            self._end(active, str(rejection))

    def _spec_of(self, active: _Active, task: int) -> AskSpec:
        job, spec = active.job, active.spec
        if not job.slice_size:
            return spec
        number = task // job.slice_size
        size = min(job.slice_size, job.count - number * job.slice_size)
        part = Part(self._levels, job.slice_topology, name=str(number), size=size)
        return replace(spec, tags={**spec.tags, PARTS: encode_parts([part]), RANK: str(task)})

    def _settle(self) -> None:
        busy = True
        while busy:
            busy = self._core.schedule()
            for decision in self._core.take_decisions():
                if (active := self._active.get(decision.application_id)) is None:
                    continue
                if isinstance(decision, Placed):
                    self._start(active, int(decision.key), decision.node_id)
                # A TIMEOUT needs no answer: the task's own ending falls in the same instant.
                elif (
                    isinstance(decision, Released)
                    and decision.termination is Termination.PREEMPTED_BY_SCHEDULER
                ):
                    self._preempt(active, int(decision.key))
                    busy = True

    def _start(self, active: _Active, task: int, node: str) -> None:
        now = self._core.now
        stint = active.running[task] = Stint(
            task, node, active.asked.pop(task), now, now + active.job.duration
        )
        active.history.stints.append(stint)
        heappush(self._endings, (stint.end, next(self._numbers), active, stint))

    def _preempt(self, active: _Active, task: int) -> None:
        if (stint := active.running.pop(task, None)) is None:
            return  # it has just finished
        stint.end, stint.preempted = self._core.now, True
        active.asked[task] = self._core.now
        self._core.release(self._partition, active.job.name, str(task), Termination.PREEMPTED_BY_SCHEDULER)
        self._core.submit(self._partition, active.job.name, str(task), self._spec_of(active, task))
        times = self._preempted_in_vain[active, task] = self._preempted_in_vain.get((active, task), 0) + 1
        if times >= _FUTILE_PREEMPTIONS:
            active.history.left_waiting = list(active.asked.values())
            self._end(active, f"given up after being preempted {times} times in a row")
        else:
            self._shrink_gang(active)

    def _finish(self, active: _Active, stint: Stint) -> None:
        del active.running[stint.task]
        self._preempted_in_vain.clear()
        self._core.release(self._partition, active.job.name, str(stint.task))
        if active.running or active.asked:
            self._shrink_gang(active)
        else:
            self._end(active)

    def _shrink_gang(self, active: _Active) -> None:
        """The last tasks of a job may be too few for its gang. They are submitted anew as a smaller one."""
        if not active.running and len(active.asked) < active.gang:
            active.gang = len(active.asked)
            self._core.remove_application(self._partition, active.job.name)
            self._submit(active)

    def _end(self, active: _Active, problem: str = "") -> None:
        for stint in active.running.values():
            stint.end = self._core.now
        active.running.clear()
        active.history.problem = problem
        del self._active[active.job.name]
        self._core.remove_application(self._partition, active.job.name)
