"""A job's members, by the parts that they belong to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from fairhorn_contract.topology import Part

from ...model.ask import Ask
from ...model.demand import Job
from ...model.node import Node
from ...model.shape import Shape
from ...model.steps import Meter, Steps
from ...model.topology import PartKey, Path, home_of, keys_of, settled_nodes


class Branch:
    """The members of one job that are in one part."""

    def __init__(self, job: Job, key: PartKey, part: Part) -> None:
        self.key, self.part = key, part
        self.required = len(part.down_to(part.required))  # the depths of its levels; zero is none
        self.preferred = max(self.required, len(part.down_to(part.preferred)))
        self.settled: list[Node] = settled_nodes(job.app, key, job.reservation)
        self.home: Path | None = home_of(key, self.settled)
        self.needs: Counter[Shape] = Counter()
        self.inside = Layout()

    @property
    def size(self) -> int:
        return self.needs.total()

    @property
    def lead(self) -> Shape:
        """The shape that most members have. Room is compared by it."""
        return self.needs.most_common(1)[0][0]

    @property
    def awaits_members(self) -> bool:
        """Whether these choose the domain for members that are not in the job."""
        return bool(self.required) and self.home is None and self.size < self.part.size


class Layout:
    """Parts, and the members that are in none of them."""

    def __init__(self) -> None:
        self.branches: dict[PartKey, Branch] = {}
        self.loose: list[Ask] = []

    def hardest_first(self) -> list[Branch]:
        """Those that have no choice of domain, then the larger. Equal ones stay in order of rank."""
        return sorted(
            self.branches.values(), key=lambda each: (each.home is None, -each.required, -each.size)
        )

    def all_branches(self) -> Iterator[Branch]:
        """Each before those inside it."""
        for branch in self.hardest_first():
            yield branch
            yield from branch.inside.all_branches()


def has_topology(job: Job) -> bool:
    return any(ask.terms.topology for ask in (*job.asks, *job.spares))


def layout_of(job: Job, asks: Iterable[Ask], meter: Meter) -> Steps[Layout]:
    whole = Layout()
    for ask in sorted(asks, key=lambda ask: ask.identity.rank):
        layout, parts = whole, ask.terms.topology
        for key, part in zip(keys_of(parts), parts, strict=True):
            if key not in layout.branches:
                layout.branches[key] = Branch(job, key, part)
                members = job.app.parts.get(key)
                meter.steps += (
                    10 + len(layout.branches[key].settled) + len(members.asks if members else ()) // 16
                )
            layout.branches[key].needs[ask.shape] += 1
            layout = layout.branches[key].inside
        layout.loose.append(ask)
        meter.steps += 3
        yield
    return whole
