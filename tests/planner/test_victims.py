"""On up to five nodes, the victims are compared with every set that could have been taken."""

import random
from itertools import combinations
from math import inf

import pytest

from tests.core.chance import seeds
from tests.core.cluster import queue
from tests.planner.jobs import gang, gang_rules, small_rules, with_topology
from tests.planner.oracle import Rules, packing, total
from tests.planner.world import World

FAMILIES = {
    "plain": set(),
    "two_resources": {"memory"},
    "protected": {"protection"},
    "guarantees": {"guarantees"},
    "headroom": {"guarantees", "headroom"},
    "within": {"within"},
    "constrained": {"rules"},
    "tied": {"tied", "gangs"},
    "of_gangs": {"gangs"},
    "of_gangs_with_guarantees": {"gangs", "guarantees"},
    "for_a_gang": {"gang"},
    "for_a_gang_with_guarantees": {"gang", "guarantees"},
    "for_a_constrained_gang": {"gang", "rules"},
    "for_a_gang_in_domains": {"gang", "topology"},
    "for_a_gang_in_domains_of_gangs": {"gang", "topology", "gangs", "guarantees"},
}


class Case:
    """Nodes that are nearly full with at most nine allocations, and one ask or gang that may preempt.

    Where queues have guarantees, GPUs are all that the asker can lack.
    """

    def __init__(self, seed, family):
        self.rng = rng = random.Random(f"{family} {seed}")
        self.has = has = FAMILIES[family]
        self.guaranteed = {name: rng.randint(1, 5) if "guarantees" in has else 0 for name in "xy"}
        layout = self._layout()
        used = sum(size for _, sizes in layout for size in sizes)

        def guarantee(name):
            # Memory is plentiful, so this part of it protects nothing.
            memory = {"memory": rng.randint(1, 4)} if rng.random() < 0.5 else {}
            return self.guaranteed[name] and {"gpu": self.guaranteed[name], **memory}

        most = max(used + rng.choice([0, 1]), sum(self.guaranteed.values()) + 4) if "headroom" in has else 0
        owed = {"gpu": 4 if most else 64, "memory": 64}
        self.world = world = World(
            queue(
                "org",
                *(queue(name, guaranteed=guarantee(name)) for name in "xy"),
                queue("owed", guaranteed=None if "within" in has else owed),
                max=most and {"gpu": most},
            ),
            properties={"fairhorn.preemption.within": "priority"} if "within" in has else None,
            seed=seed,
        )
        for node_id, sizes in layout:
            spare = rng.choice([0, 0, 0, 1, 4 if most else 0])
            memory = 2 * len(sizes) + 1 if "memory" in has else 100
            world.node(node_id, rng.choice("ppq"), gpu=sum(sizes) + spare, memory=memory)
        self._fill([(node_id, size) for node_id, sizes in layout for size in sizes])
        self.before = world.placed()
        self.asks = self._ask()

    def _layout(self):
        rng = self.rng
        counts = rng.choice([[4], [5], [3, 3], [4, 4], [3, 3, 3], [2, 2, 3], [2, 2, 2, 2], [1, 2, 2, 2, 2]])
        return [(f"n{n}", [rng.choice([1, 1, 2, 3]) for _ in range(count)]) for n, count in enumerate(counts)]

    def _fill(self, slots):
        world, rng, has = self.world, self.rng, self.has
        rng.shuffle(slots)
        shield = rng.choice([{"preemptible": False}, {"tags": {"fairhorn/evict": "last"}}])
        while slots:
            world.run(1)
            app, leaf = f"v{len(world.apps)}", "org.x" if "within" in has else rng.choice(["org.x", "org.y"])
            size = slots[-1][1]
            terms = {"gpu": size, "memory": rng.randint(1, 2), "priority": rng.choice([0, 0, 0, 1, 1, 2, 3])}
            like = [slot for slot in slots if slot[1] == size][-rng.randint(2, 3) :]
            if "gangs" in has and len(like) > 1 and rng.random() < 0.6:
                world.app(app, leaf, gang=rng.randint(2, len(like)))
                for slot in like:
                    slots.remove(slot)
                    world.ask(app, on=slot[0], **terms)
                    world.run(1)
                continue
            node_id, _ = slots.pop()
            if "protection" in has:
                terms |= rng.choice([{}, {}, {}, shield, shield, {"tags": {"fairhorn/evict": "never"}}])
            if rng.random() < 0.07:
                world.foreign(node_id, gpu=size)
            else:
                rules = small_rules(rng) if "rules" in has else None
                world.ask(world.app(app, leaf), on=node_id, rules=rules, **terms)

    def _ask(self):
        world, rng, has = self.world, self.rng, self.has
        rules = gang_rules(rng, "asker") if "rules" in has else Rules()
        leaf = "org.x" if "within" in has else "org.owed"
        memory = rng.randint(1, 5) if "memory" in has else 1
        if "gang" in has:
            members = [{"gpu": rng.choice([1, 2, 2, 3]), "memory": 1} for _ in range(rng.randint(2, 3))]
            members = [{**member, "rules": rules} for member in members]
            return gang(
                world,
                "asker",
                leaf,
                with_topology(rng, members) if "topology" in has else members,
                priority=2,
            )
        tied_to = rng.choice(list(world.nodes)) if "tied" in has else ""
        world.app("asker", leaf)
        return world.ask(
            "asker", gpu=rng.randint(2, 4), memory=memory, rules=rules, tied_to=tied_to, priority=2
        )

    # The oracle

    def may_go(self, work):
        outranked = work.spec.priority < 2 if "within" in self.has else work.spec.priority <= 2
        in_reach = self.asks[0].tied_to in ("", work.node)
        return work.app and outranked and in_reach and work.spec.tags.get("fairhorn/evict") != "never"

    def whole_gangs(self, victims):
        """The gangs that lose more than their elastic members, each as (all members, those taken)."""
        for app, size in self.world.gangs.items():
            members = [work for work, _ in self.before if work.app == app]
            taken = [work for work in members if work in victims]
            if taken and len(members) - len(taken) < size:
                yield members, taken

    def straddles(self, victims):
        """How many queues fall below a guarantee by a gang that straddles it; inf if one does otherwise."""
        count = 0
        for name, guaranteed in self.guaranteed.items():
            own = [work for work, _ in self.before if work.queue == f"root.org.{name}"]
            left = total([work for work in own if work not in victims], "gpu")
            if left < min(guaranteed, total(own, "gpu")):
                gangs = [members for members, _ in self.whole_gangs(victims) if members[0] in own]
                count += 1 if any(left + total(members, "gpu") > guaranteed for members in gangs) else inf
        return count

    def is_allowed(self, victims):
        splits = any(members != taken for members, taken in self.whole_gangs(victims))
        if not all(map(self.may_go, victims)) or (splits and "tied" not in self.has):
            return False
        return self.straddles(victims) < inf

    def is_enough(self, victims):
        return packing(self.world, self.asks, [each for each in self.before if each[0] not in victims])

    def options(self):
        candidates = [work for work, _ in self.before if self.may_go(work)]
        sets = (set(each) for size in range(len(candidates) + 1) for each in combinations(candidates, size))
        return [victims for victims in sets if self.is_allowed(victims) and self.is_enough(victims)]

    def costs(self, victims):
        """Not protected, lowest priority, fewest, newest: in each way that this can be read of a set."""
        protected = [not w.spec.preemptible or "fairhorn/evict" in w.spec.tags for w in victims]
        priorities = [work.spec.priority for work in victims]
        ages = sorted(-work.started_at for work in victims)
        last_resort, wholes = self.straddles(victims), len(list(self.whole_gangs(victims)))
        return [
            (last_resort, any(protected), max(priorities), len(victims), ages),
            (last_resort, sum(protected), wholes, max(priorities), len(victims), ages[::-1]),
            (last_resort, sorted(zip(protected, priorities, strict=True), reverse=True), ages),
        ]

    def is_better(self, one, other):
        return all(a < b for a, b in zip(self.costs(one), self.costs(other), strict=True))


def names(victims):
    return sorted(work.key for work in victims)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", seeds(25))
def test_the_victims_are_the_best_that_are_allowed_and_enough(seed, family):
    case = Case(seed, family)
    world, options = case.world, case.options()
    world.run(60)
    chosen = {victim for victim, _ in world.evictions}

    if not options:
        assert not chosen, f"fruitless or forbidden: {names(chosen)} went, though no allowed set is enough"
        return
    assert all(ask.node for ask in case.asks), f"missed: evicting {names(options[0])} would let it start"
    assert chosen in options, f"forbidden: {names(chosen)} went, where {names(options[0])} is allowed"
    smaller = [each for each in options if each < chosen and case.straddles(each) <= case.straddles(chosen)]
    assert not smaller, f"needless: {names(chosen)} went, where {names(smaller[0])} is enough"
    better = [each for each in options if chosen and case.is_better(each, chosen)]
    assert not better, f"not the best: {names(chosen)} went, where {names(better[0])} costs less"


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cases_offer_a_choice(family):
    def has_choice(options):
        return len(options) > 1 and set() not in options

    assert any(has_choice(Case(seed, family).options()) for seed in range(10))
