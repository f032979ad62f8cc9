"""A part's first members choose its domain, so they must allow for those that come later.

That happens to an elastic part, to one that was lost whole, and to work that is no gang.
"""

from __future__ import annotations

from collections import Counter
from math import inf

from ...books.domains import Domain
from ...books.partition import Partition
from ...model.demand import Job
from ...model.resources import Room
from ...model.steps import Steps
from ...model.topology import Path, home_of, keys_of, required_levels, settled_nodes
from .layout import Branch
from .room import fitting


class LaterMembers:
    def __init__(self, job: Job, branch: Branch, partition: Partition) -> None:
        self._job, self._branch = job, branch
        self._meter, self._bookings = partition.meter, partition.bookings
        self._owed: Counter[Path] = Counter()
        self._verdicts: dict[Domain, bool] = {}

    def wish(self) -> float:
        """For how many members it would like room. With no way to tell, for as many as can be had."""
        job, branch = self._job, self._branch
        if not (branch.part.size or job.app.gang or branch.settled or len(job.asks) > 1):
            return inf
        members = job.app.parts.get(branch.key)
        asks, lead, placeholder = (
            members.asks if members else (),
            branch.lead,
            job.asks[0].terms.spec.placeholder,
        )
        self._meter.steps += len(asks) // 8
        alike = [ask for ask in asks if not ask.node and ask.shape is lead]
        waiting = sum(ask.terms.spec.placeholder == placeholder for ask in alike)
        return max(branch.needs[lead], waiting, branch.part.size if branch.awaits_members else 0)

    def count_owed(self) -> Steps[None]:
        """The places that the application's other parts have yet to fill in their domains."""
        app, own = self._job.app, self._branch.key
        firsts = [next(iter(members.asks)) for members in app.parts.values()]
        parts = {
            key: part
            for ask in (*firsts, *(held.asks[0] for held in app.reservations))
            for key, part in zip(keys_of(ask.terms.topology), ask.terms.topology, strict=True)
            if key != own and len(key) == len(own) and required_levels(key) == required_levels(own)
        }
        for key, part in parts.items():
            asks = list(members.asks) if (members := app.parts.get(key)) else []
            self._meter.steps += 8 + len(asks) // 8 + len(app.reservations) // 4
            missing = part.size - sum(bool(ask.node) and not ask.stopping for ask in asks)
            if missing > 0 and (home := home_of(key, settled_nodes(app, key, self._job.reservation))):
                self._owed[home] += missing
            yield

    def owed(self, domain: Domain) -> int:
        return self._owed[domain.path[: self._branch.required]]

    def could_hold_all(self, domain: Domain) -> Steps[bool]:
        """Once the work that is expected to end has. The application's own waits for this part."""
        branch, app = self._branch, self._job.app
        domain = domain.above(branch.required)
        if domain not in self._verdicts:
            room = dict.fromkeys(branch.needs, -self.owed(domain))
            for node in domain.nodes:
                if max(room.values()) >= branch.part.size:
                    break
                self._meter.steps += 4 + len(node.allocations) // 4
                left = Room(node.capacity)
                for ask in node.allocations:
                    if not ask.stopping and (ask.terms.lasts or (ask.app is app and app.gang)):
                        left.take(ask.shape.amounts)
                for shape in room:
                    room[shape] += fitting(self._bookings, left, shape, node)
                yield
            self._verdicts[domain] = max(room.values()) >= branch.part.size
        return self._verdicts[domain]
