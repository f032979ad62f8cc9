"""Kinds of job, and a cluster in which anything may happen to them."""

import random
from itertools import count
from math import inf

from tests.core.cluster import queue
from tests.planner.oracle import Part, Rules
from tests.planner.world import HOUR, MINUTE, OPEN_ENDED, PATIENCE, World

GANG_KINDS = ("gang-min", "placeholders")


def gang(world, app, leaf, members, *, kind="gang-min", elastic=0, lasts=inf, user="ann", **fields):
    """Each member is the keywords of an ask. All end together, `lasts` after the first has started."""
    size = len(members) - elastic
    if kind == "gang-min":
        world.app(app, leaf, user, size)
        world.on_start[app] = lambda _: world.after(lasts, lambda: world.finish(app))
        return [work for member in members for work in world.ask(app, **member, **fields)]

    def replace_placeholders(_):
        world.on_start[app] = lambda _: world.after(lasts, lambda: world.finish(app))
        for member in members:
            world.ask(app, task_group=f"t{members.index(member)}", **member, **fields)

    amounts = {name: sum(member.get(name, 0) for member in members) for name in ("gpu", "memory")}
    world.app(app, leaf, user, size, {name: amount for name, amount in amounts.items() if amount})
    world.on_start[app] = replace_placeholders
    return [
        work
        for member in members
        for work in world.ask(
            app, task_group=f"t{members.index(member)}", placeholder=True, **member, **fields
        )
    ]


def driver(world, app, leaf, executors, *, delay=20, lasts=10 * MINUTE, user="ann", **fields):
    """It asks for its executors a little after it starts, and ends `lasts` after they all run."""
    world.app(app, leaf, user)
    (first,) = world.ask(app, gpu=1, originator=True, **fields)

    def started(work):
        if work is first:
            world.after(delay, lambda: app in world.apps and [world.ask(app, gpu=n) for n in executors])
        elif world.running(app) > len(executors):
            world.after(lasts, lambda: world.finish(app))

    world.on_start[app] = started
    return first


def stream(world, app, leaf, lasts, *, waiting=3, user="ann", **fields):
    """An application that always has more asks in line. `lasts` gives the duration of each."""
    world.app(app, leaf, user)
    world.on_start[app] = lambda _: world.ask(app, lasts=lasts(), **fields)
    for _ in range(waiting):
        world.ask(app, lasts=lasts(), **fields)


def gang_rules(rng, app):
    return rng.choice(
        [
            Rules(),
            Rules(port=True),
            Rules(label=app, avoids=app),
            Rules(avoids="noisy"),
            Rules(label=app, one_rack=True),
            Rules(label=app, one_rack=True, avoids=app),
        ]
    )


def with_topology(rng, members):
    """The same members, with a level for all of them, or for slices of them, or both."""
    whole = rng.choice(
        [Part("", "rack"), Part("", "zone"), Part("", "zone", "rack"), Part("", "", "rack"), None]
    )
    size = (
        rng.choice([1, 2, 2, 3]) if whole is None or (whole.required != "rack" and rng.random() < 0.5) else 0
    )
    levels = rng.choice([("rack", ""), ("rack", ""), ("", "rack")])

    def rules(at, member):
        parts = filter(None, [whole, size and Part(f"s{at // size}", *levels)])
        return member.get("rules", Rules())._replace(parts=tuple(parts))

    return [{**member, "rules": rules(at, member)} for at, member in enumerate(members)]


def small_rules(rng):
    return rng.choice([Rules(), Rules(), Rules(port=True), Rules(label="noisy")])


class Churn:
    """Up to five nodes and three leaves, with jobs of every kind. Work that is lost is asked for again.

    `endless` is the chance that a job never ends. With `upsets`, nodes and running work change too.
    """

    def __init__(self, seed, *, endless, upsets, preemption, nodes=(2, 4), topology=False):
        self.rng = rng = random.Random(seed)
        self.endless, self.upsets, self.topology = endless, upsets, topology
        self._numbers = count()

        def maybe(chance, value):
            return value if rng.random() < chance else None

        def leaf(name):
            guaranteed = {"gpu": rng.randint(2, 6), **(maybe(0.4, {"memory": rng.randint(4, 12)}) or {})}
            limit = maybe(0.15, {"users": ["ann"], "maxresources": {"gpu": rng.randint(4, 8)}})
            return queue(
                name,
                max=maybe(0.25, {"gpu": rng.randint(8, 12)}),
                guaranteed=maybe(0.8 * preemption, guaranteed),
                properties=maybe(0.2 * preemption, {"fairhorn.preemption.within": "priority"}),
                limits=[limit] if limit else [],
            )

        self.world = world = World(
            queue("org", leaf("a"), leaf("b"), max=maybe(0.3, {"gpu": rng.randint(12, 16)})),
            leaf("c"),
            properties={PATIENCE: rng.choice(["10m", "30m"])},
            nodesortpolicy={"type": rng.choice(["fair", "binpacking"])},
            seed=seed,
        )
        world.stop_time = self._stop_time
        for _ in range(rng.randint(*nodes)):
            self.add_node()

    def play(self, steps):
        weights = {self.add_batch: 6, self.add_gang: 4, self.add_driver: 2}
        if self.upsets:
            weights |= {self.change_node: 2, self.add_foreign: 1, self.resize: 1, self.restart: 1}
        for step in self.rng.choices(list(weights), list(weights.values()), k=steps):
            step()
            self.world.run(self.rng.choice([0, 3, 20, 40, 4 * MINUTE, 15 * MINUTE]))

    def add_node(self):
        rng = self.rng
        self.world.node(
            f"n{next(self._numbers)}",
            rng.choice("pq"),
            rng.choice("zzy") if self.topology else "z",
            gpu=rng.choice([4, 8]),
            memory=16,
        )

    def add_batch(self):
        world, rng = self.world, self.rng
        app, lasts = self._name("batch"), self._lasts()
        world.app(app, self._leaf(), self._user())
        world.on_loss[app] = world.ask_again
        terms = self._terms(lasts, rng.choice([0.5, 1.5, 1.5]))
        world.ask(app, rng.randint(1, 4), lasts=lasts, rules=self._small_rules(), **self._size(), **terms)

    def add_gang(self):
        world, rng = self.world, self.rng
        app, lasts, kind = self._name("gang"), self._lasts(), rng.choice(["gang-min", *GANG_KINDS])
        rules, size = gang_rules(rng, app), self._size()
        members = [
            {**rng.choice([size, size, self._size()]), "rules": rules} for _ in range(rng.randint(2, 4))
        ]
        if self.topology:
            members = with_topology(rng, members)
        if kind == "placeholders":
            members = members[:2]  # never above a queue's maximum, which would be rejected
        elastic = rng.randint(0, len(members) - 2)
        terms = self._terms(lasts, 1.5)
        gang(world, app, self._leaf(), members, kind=kind, elastic=elastic, lasts=lasts, **terms)
        world.on_loss[app] = world.ask_again if kind == "gang-min" else lambda _: world.finish(app)

    def add_driver(self):
        world, rng, app = self.world, self.rng, self._name("spark")
        executors = [rng.choice([1, 2])] * rng.randint(1, 3)
        driver(world, app, self._leaf(), executors, lasts=self._lasts(), user=self._user())
        world.on_loss[app] = lambda work: world.finish(app) if work.spec.originator else world.ask_again(work)

    def change_node(self):
        world, rng = self.world, self.rng
        node_id = rng.choice(list(world.nodes))
        match rng.randrange(4):
            case 0:
                world.resize_node(node_id, gpu=rng.choice([2, 4, 8]), memory=16)
            case 1 if len(world.nodes) > 1:
                world.lose(node_id)
            case 2:
                world.drain(node_id)
                for work in [work for work, at in world.placed() if at == node_id and work.app]:
                    if work.app in world.apps and not work.leaving:
                        world.end(work)
                        world.on_loss[work.app](work)
                world.after(rng.choice([MINUTE, HOUR]), lambda: self._undrain(node_id))
            case _ if len(world.nodes) < 5:
                self.add_node()

    def add_foreign(self):
        self.world.foreign(self.rng.choice(list(self.world.nodes)), gpu=1, lasts=self._lasts())

    def resize(self):
        if works := [w for w in self.world.work.values() if not w.spec.task_group and not w.leaving]:
            self.world.resend(self.rng.choice(works), **self._size())

    def restart(self):
        self.world.restart(self.rng)

    def _undrain(self, node_id):
        if node_id in self.world.nodes:
            self.world.drain(node_id, False)

    def _small_rules(self):
        rules = small_rules(self.rng)
        return (
            rules._replace(parts=(Part("", "rack"),)) if self.topology and self.rng.random() < 0.3 else rules
        )

    def _name(self, kind):
        return f"{kind}{next(self._numbers)}"

    def _leaf(self):
        return self.rng.choice(["org.a", "org.b", "c"])

    def _user(self):
        return self.rng.choice(["ann", "bo"])

    def _size(self):
        return {"gpu": self.rng.choice([1, 1, 2, 2, 3, 4]), "memory": self.rng.choice([1, 2, 6])}

    def _lasts(self):
        return inf if self.rng.random() < self.endless else self.rng.choice([50, 8 * MINUTE, 50 * MINUTE])

    def _terms(self, lasts, declared_share):
        rng = self.rng
        terms = {"priority": rng.choice([0, 0, 0, 1])}
        if rng.random() < 0.4:
            terms |= {"tags": OPEN_ENDED} if lasts == inf else {"runtime": lasts * declared_share}
        return terms

    def _stop_time(self, work):
        return self.rng.choice([0, 5, 25, 45])
