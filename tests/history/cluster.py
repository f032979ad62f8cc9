"""A resource manager that notes when each allocation began and ended, for a count of its own."""

import random
from collections import Counter
from dataclasses import dataclass
from itertools import count

import pytest

from fairhorn_proto import history_pb2 as wire
from fairhorn_proto import si_pb2 as si
from fairhorn_proto.history_pb2_grpc import HistoryStub
from tests.server.harness import PATIENCE, app, config, release, resource
from tests.web.harness import machine, tell

GPU, HOUR = "nvidia.com/gpu", 3600
MODELS = {"h1": "H100", "h2": "H100", "t1": "T4", "plain": ""}
QUEUES = config(
    {"name": "a", "resources": {"guaranteed": {GPU: 8}}, "properties": {"preemption.delay": "1s"}},
    {"name": "b", "queues": [{"name": "x"}, {"name": "y"}]},
    {"name": "bb"},
)
POLICY = si.PreemptionPolicy(allowPreemptSelf=True, allowPreemptOther=True)


@dataclass
class Task:
    app: str
    size: dict
    created: float
    tags: dict
    node: str = ""
    started: float = 0.0
    since: float = 0.0  # at this size
    evicted: int = 0  # the type of release to confirm


@dataclass
class Stay:
    app: str
    used: dict
    start: float
    end: float


class Cluster:
    def __init__(self, clock, seed=0):
        self.clock, self.random, self._numbers = clock, random.Random(seed), count()
        self.apps, self.live, self.tasks = {}, set(), {}
        self.stays, self.evicted, self.starts = [], set(), Counter()

    async def register(self, rm, queues=QUEUES):
        self.rm, self.history = rm, HistoryStub(rm.channel)
        await rm.register(queues)
        labels = {name: {f"{GPU}.product": model} if model else {} for name, model in MODELS.items()}
        capacity = {GPU: 4, "vcore": 64_000, "memory": 2**40}
        nodes = [machine(name, capacity, **labels[name]) for name in MODELS]
        assert await rm.add(nodes, [app(name, *self.apps[name]) for name in sorted(self.live)]) == []
        for task in self.tasks.values():
            task.evicted = 0  # a new registration voids what the last one asked for
        await self.send(allocations=[self._message(key) for key in self.tasks])
        return self

    async def submit(self, name, queue="root.a", user="ann", sizes=({GPU: 1},), tags=None, **fields):
        self.apps[name] = queue, user
        self.live.add(name)
        assert await self.rm.add(apps=[app(name, queue, user)]) == []
        keys = [f"key{next(self._numbers)}" for _ in sizes]
        for number, (key, size) in enumerate(zip(keys, sizes, strict=True)):
            pod = {"kubernetes.io/meta/namespace": "ns", "kubernetes.io/meta/podName": f"{name}-{number}"}
            self.tasks[key] = Task(name, size, self.clock.now(), pod | (tags or {}))
        await self.send(allocations=[self._message(key, **fields) for key in keys])
        return keys

    async def stop(self, *keys):
        releases = [
            release(key, self.tasks[key].app, terminationType=self.tasks[key].evicted or si.STOPPED_BY_RM)
            for key in keys
        ]
        self.vanish(*keys)
        await self.send(release=releases)

    def vanish(self, *keys):
        """They end, and the scheduler is not told."""
        for key in keys:
            self._note_stay(self.tasks.pop(key))

    async def remove(self, name):
        await self.stop(*self.keys_of(name))
        self.live.remove(name)
        await tell(self.rm.apps, remove=[si.RemoveApplicationRequest(applicationID=name)])

    async def resize(self, key, size):
        self._note_stay(self.tasks[key])
        self.tasks[key].size, self.tasks[key].since = size, self.clock.now()
        await self.send(allocations=[self._message(key)])

    async def wait(self, seconds):
        self.clock.advance(seconds)
        await self.send(release=[release("none")])

    async def churn(self, steps, longest=200):
        for _ in range(steps):
            rng = self.random
            await self.wait(rng.uniform(0.1, longest))
            running = [key for key, task in self.tasks.items() if task.node]
            if len(self.live) < 12:
                queue = rng.choice(["root.a", "root.b.x", "root.b.y", "root.bb"])
                size = {GPU: rng.randint(0, 2), "vcore": rng.choice([500, 3000]), "memory": 2**33}
                sizes = [{"vcore": 250}, *[size] * rng.randint(1, 3)]
                await self.submit(f"job{next(self._numbers)}", queue, rng.choice(["ann", "bob"]), sizes)
            if running and rng.random() < 0.15:
                key = rng.choice(running)
                await self.resize(key, self.tasks[key].size | {"vcore": rng.randint(100, 200)})
            ending = [key for key in running if rng.random() < (0.5 if self.tasks[key].evicted else 0.08)]
            await self.stop(*ending)
            for name in sorted(self.live):
                if not self.keys_of(name) or rng.random() < 0.02:
                    await self.remove(name)

    async def send(self, **fields):
        for response in await tell(self.rm.allocations, **fields):
            assert not response.rejectedAllocations
            for placed in response.new:
                if (task := self.tasks.get(placed.allocationKey)) and not task.node:
                    task.node, task.started, task.since = placed.nodeID, self.clock.now(), self.clock.now()
                    self.starts[task.app] += 1
            for each in response.released:
                if each.terminationType != si.STOPPED_BY_RM:
                    self.evicted.add(each.allocationKey)
                    if task := self.tasks.get(each.allocationKey):
                        task.evicted = each.terminationType

    def keys_of(self, name):
        return [key for key, task in self.tasks.items() if task.app == name]

    def all_stays(self):
        return self.stays + [self._stay(task) for task in self.tasks.values() if task.node]

    def recount(self, stays=None):
        """Resource-seconds by hour, queue, user and resource."""
        total = Counter()
        for stay in self.all_stays() if stays is None else stays:
            for hour in range(int(stay.start // HOUR) * HOUR, int(stay.end) + 1, HOUR):
                seconds = min(stay.end, hour + HOUR) - max(stay.start, hour)
                for name, amount in stay.used.items():
                    total[hour, *self.apps[stay.app], name] += amount * seconds
        return +total

    async def stored(self, by=("HOUR", "QUEUE", "USER"), **wanted):
        request = wire.ListUsageRequest(by=by, filter=wanted)
        rows = (await self.history.ListUsage(request, timeout=PATIENCE)).usage
        return {
            (row.start, row.queue, row.user, name): seconds
            for row in rows
            for name, seconds in row.resource_seconds.items()
        }

    async def ended(self, **fields):
        request = wire.ListHistoryRequest(**fields)
        return (await self.history.ListEndedApplications(request, timeout=PATIENCE)).applications

    async def evictions(self, **fields):
        return (
            await self.history.ListEvictions(wire.ListHistoryRequest(**fields), timeout=PATIENCE)
        ).evictions

    async def check_all(self):
        """The stored hours, and each application's own total, are those of the recount."""
        assert await self.stored() == close_to(self.recount())
        ended = await self.ended()
        assert sorted(each.id for each in ended) == sorted(self.apps.keys() - self.live)
        for each in ended:
            used = Counter()
            for (*_, name), seconds in self.recount([s for s in self.stays if s.app == each.id]).items():
                used[name] += seconds
            assert dict(+Counter(dict(each.resource_seconds))) == close_to(used), each.id
        assert sorted(each.allocation_key for each in await self.evictions()) == sorted(self.evicted)

    def _note_stay(self, task):
        if task.node:
            self.stays.append(self._stay(task))

    def _stay(self, task):
        model = {f"{GPU}@{MODELS[task.node]}": task.size.get(GPU, 0)} if MODELS.get(task.node) else {}
        return Stay(task.app, task.size | model, task.since, self.clock.now())

    def _message(self, key, **fields):
        task = self.tasks[key]
        tags = {"creationTime": repr(task.created), **task.tags}
        if task.node:
            tags["fairhorn/started-at"] = repr(task.started)
        return si.Allocation(
            allocationKey=key,
            applicationID=task.app,
            nodeID=task.node,
            resourcePerAlloc=resource(**task.size),
            allocationTags=tags,
            preemptionPolicy=POLICY,
            **fields,
        )


def close_to(seconds):
    """A time of this century is exact to a quarter of a microsecond."""
    return pytest.approx(dict(seconds), rel=1e-6)
