"""The core alone on nodes of 8 GPUs: what devices cost beside plain asks, and the longest call with them."""

import gc
import random
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from math import inf
from typing import Any, NamedTuple

from fairhorn_contract import tags
from fairhorn_contract.devices import Choice, Claim, Claims, DeviceGroup, Inventory, Tie, encode
from fairhorn_scheduler import ApplicationSpec, AskSpec, Placed, Released, Scheduler, Termination, load_config

from .report import print_table
from .workloads import configuration

GPU, NIC = "nvidia.com/gpu", "example.com/nic"
_HOST = {"vcore": 96_000, "memory": 768 << 30}
_QUEUES, _APPLICATIONS = 50, 1000
_ORDERS, _ROUNDS = ("fair", "gpupacking"), 3
_MODEL = {f"{GPU}.product": "H100"}


def _inventory(*, cards: bool = False) -> dict[str, str]:
    groups = []
    for root in "01":
        names = tuple(f"gpu-{root}{number}" for number in range(4))
        groups.append(DeviceGroup(names, "H100", (GPU,), {"root": root}, {"memory": 81920}))
        if cards:
            groups.append(
                DeviceGroup(tuple(f"nic-{root}{n}" for n in range(4)), "CX7", (NIC,), {"root": root})
            )
    return {tags.INVENTORY: encode(Inventory(1, tuple(groups))), **_MODEL}


def _claim(*choices: Choice, ties: tuple[Tie, ...] = ()) -> dict[str, str]:
    return {tags.CLAIMS: encode(Claims(1, (Claim(tuple((choice,) for choice in choices), ties),)))}


class Kind(NamedTuple):
    """Of cluster, with the GPUs and tags of the asks that are drawn for it."""

    name: str
    counted: int
    attributes: Mapping[str, str]
    asks: list[tuple[int, dict[str, str]]]


_COUNTS, _PARTS = (1, 1, 1, 2), (0.1, 0.25, 0.3, 0.5, 0.6, 0.75)
KINDS = [
    Kind("plain", 8, {}, [(count, {}) for count in _COUNTS]),
    Kind("of a model", 8, _MODEL, [(count, {}) for count in _COUNTS]),
    Kind("fractions", 8, _MODEL, [(1, {tags.FRACTION: f"{GPU}={part}"}) for part in _PARTS]),
    Kind("named", 0, _inventory(), [(0, _claim(Choice(GPU, count=count))) for count in _COUNTS]),
    Kind(
        "named parts",
        0,
        _inventory(),
        [(0, _claim(Choice(GPU, parts={"H100": {"memory": int(part * 81920)}}))) for part in _PARTS],
    ),
    Kind(
        "named, tied to a card",
        0,
        _inventory(cards=True),
        [
            (0, _claim(Choice(GPU, count=n, ties=(0,)), Choice(NIC, ties=(0,)), ties=(Tie("root"),)))
            for n in _COUNTS
        ],
    ),
]


class Bench:
    def __init__(self, kind: Kind, order: str, nodes: int) -> None:
        queues: list[dict[str, object]] = [{"name": f"q{number}"} for number in range(_QUEUES)]
        queues.append({"name": "owed", "resources": {"guaranteed": {f"{GPU}@H100": nodes, GPU: nodes}}})
        self.core = Scheduler(load_config(configuration(queues, order)), 1e9)
        self.placed = self.keys = 0
        self.longest = 0.0
        self._rng = random.Random(1)
        self.specs = [
            AskSpec(
                {"vcore": cores * 1000, "memory": cores << 32, GPU: gpus},
                0,
                ask_tags,
                preemptible=True,
                may_preempt=True,
            )
            for gpus, ask_tags in kind.asks
            for cores in (1, 2, 4)
        ]
        for number in range(nodes):
            self.core.add_node("default", f"n{number}", {**_HOST, GPU: kind.counted}, kind.attributes)
        self.run()

    def submit(self, app: str, queue: str, spec: AskSpec, count: int, *, gang: bool = False) -> None:
        app_tags = {tags.GANG_MIN: str(count)} if gang else {}
        self.core.add_application("default", ApplicationSpec(app, f"root.{queue}", "user", tags=app_tags))
        for _ in range(count):
            self.keys += 1
            self.core.submit("default", app, f"k{self.keys}", spec)

    def fill(self, asks: int) -> None:
        for number in range(_APPLICATIONS):
            spec = self._rng.choice(self.specs)
            self.submit(f"app{self.keys}", f"q{number % _QUEUES}", spec, asks // _APPLICATIONS)
        self.run()

    def timed(self, call: Callable[[], Any]) -> Any:
        start = time.process_time()
        result = call()
        self.longest = max(self.longest, time.process_time() - start)
        return result

    def read(self, answers: Iterator[object]) -> None:
        while self.timed(lambda: next(answers, self)) is not self:
            pass

    def run(self, seconds: float = 0) -> None:
        end = self.core.now + seconds
        while True:
            more = self.timed(self.core.schedule)
            for decision in self.core.take_decisions():
                self.placed += type(decision) is Placed
                if isinstance(decision, Released) and decision.termination is not Termination.STOPPED_BY_RM:
                    self.core.release("default", decision.application_id, decision.key, decision.termination)
                    more = True
            if not more:
                if (deadline := self.core.next_deadline()) is None or deadline > end:
                    return
                self.core.advance(deadline)


def cost(kind: Kind, order: str, nodes: int) -> float:
    """CPU seconds to take in and place one ask, with five asks for each node."""
    bench, start = Bench(kind, order, nodes), time.process_time()
    bench.fill(5 * nodes)
    if bench.placed < 5 * nodes:
        raise RuntimeError(f"only {bench.placed} of {5 * nodes} asks of the kind {kind.name!r} were placed")
    return (time.process_time() - start) / bench.placed


def longest_call(kind: Kind, nodes: int) -> float:
    """On a full cluster with a backlog, while one gang reserves, another preempts, and both are explained."""
    bench = Bench(kind, "gpupacking", nodes)
    bench.fill(20 * nodes)
    whole_node = AskSpec({GPU: 8}) if kind.counted else AskSpec({}, tags=_claim(Choice(GPU, count=8)))
    bench.submit("waits", "q0", whole_node, 64, gang=True)
    bench.submit("preempts", "owed", bench.specs[-1], 64, gang=True)
    bench.run(5)
    for name in ("waits", "preempts", "app0"):
        bench.read(bench.core.reader.explain(name))
    bench.read(bench.core.reader.partitions()[0].reasons())
    bench.run(40)
    if (app := bench.core.reader.partitions()[0].application("preempts")) is None or app.waiting_asks:
        raise RuntimeError(f"the gang of the kind {kind.name!r} did not win its guarantee back")
    return bench.longest


def main(nodes: int = 5000) -> None:
    gc.disable()  # the service rarely runs full collections either
    least: dict[tuple[str, str], float] = {}
    # In turns, so that a slow minute of the machine does not fall on one kind.
    for _, order, kind in product(range(_ROUNDS), _ORDERS, KINDS):
        least[order, kind.name] = min(least.get((order, kind.name), inf), cost(kind, order, nodes))
        gc.collect()
    rows = []
    for kind in KINDS:
        row = [kind.name]
        for order in _ORDERS:
            seconds = least[order, kind.name]
            row += [f"{seconds * 1e6:.0f}", f"{seconds / least[order, KINDS[0].name]:.1f}"]
        rows.append([*row, f"{longest_call(kind, nodes) * 1000:.0f}"])
        gc.collect()
    gc.enable()
    print_table(
        ["Asks", "`fair`, CPU µs each", "Ratio", "`gpupacking`", "Ratio", "Longest call, CPU ms"], rows
    )
