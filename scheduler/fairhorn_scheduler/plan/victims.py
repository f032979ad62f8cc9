"""Chooses the victims for one node or limit: least protected, lowest in priority, fewest, newest."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, product
from math import inf
from typing import NamedTuple

from fairhorn_contract.devices import split_model

from ..books.peer_check import Objection
from ..model.application import Application
from ..model.ask import Ask
from ..model.gang import Gang
from ..model.limit import Limit
from ..model.node import Node
from ..model.queue import Queue
from ..model.resources import Amounts, Resources, add, shortfall, total_of
from ..model.steps import Steps
from .entitlement import Entitlement, Reach
from .trial import Trial

_LEVELS_TRIED = 8  # before all are allowed at once
_EXACT_KINDS = 12  # with more kinds of victim in one place, the greedy choice stands
_EXACT_VICTIMS = 64  # and with more victims
_EXACT_TRIES = 300


class Cost(NamedTuple):
    straddles: bool  # a whole gang goes, and leaves its queue below its guarantee
    reluctance: int
    priority: float  # the highest
    victims: int
    ages: tuple[tuple[float, int], ...]  # of the newest few


NO_COST = Cost(False, 0, -inf, 0, ())


class _Level(NamedTuple):
    """The worst victim that may be taken."""

    straddles: bool
    reluctance: int
    priority: float

    def admits(self, cost: Cost) -> bool:
        return cost.reluctance <= self.reluctance and cost.priority <= self.priority


def cost_of(entitlement: Entitlement, ask: Ask) -> Cost:
    age = -ask.created_at, -ask.number
    return Cost(False, entitlement.reluctance(ask), ask.priority, 1, (age,))


def combined(costs: Collection[Cost]) -> Cost:
    if not costs:
        return NO_COST
    straddles, reluctance, priority, victims, ages = zip(*costs, strict=True)
    newest = tuple(sorted(chain.from_iterable(ages))[:4])
    return Cost(any(straddles), max(reluctance), max(priority), sum(victims), newest)


class Eviction:
    """Allocations that go together: one, or all that is left of a gang."""

    def __init__(self, asks: Sequence[Ask], entitlement: Entitlement, *, whole_gang: bool = False) -> None:
        self.asks = asks
        self.app = asks[0].app
        self.whole_gang = whole_gang
        self.cost = combined([cost_of(entitlement, ask) for ask in asks])
        self.total = total_of(ask.shape.charge for ask in asks)
        self.by_node: dict[Node, Resources] = {}
        for ask in asks:
            if ask.node:
                add(self.by_node.setdefault(ask.node, {}), ask.shape.amounts)

    def frees(self, place: Node | Limit) -> Mapping[str, int]:
        if isinstance(place, Node):
            return self.by_node.get(place, {})
        return self.total if place in self.app.accounts else {}


class Gangs:
    """What evicting from each gang involves, worked out once for a search."""

    def __init__(self, entitlement: Entitlement) -> None:
        self._entitlement = entitlement
        self._wholes: dict[Application, dict[frozenset[Ask], Eviction | None]] = {}  # by what is gone already
        self._elastic: dict[Gang | None, Counter[Amounts]] = {}

    def forget(self, app: Application) -> None:
        self._wholes.pop(app, None)
        self._elastic.pop(app.gang, None)

    def whole(self, trial: Trial, app: Application) -> Eviction | None:
        wholes, key = self._wholes.setdefault(app, {}), frozenset(trial.gone.get(app, ()))
        if key not in wholes:
            asks = [ask for ask in app.allocations() if not ask.stopping and not trial.is_gone(ask)]
            trial.meter.steps += 4 * len(app.asks)
            is_allowed = asks and all(map(self._entitlement.covers, asks))
            wholes[key] = Eviction(asks, self._entitlement, whole_gang=True) if is_allowed else None
        return wholes[key]

    def can_spare(self, member: Ask, gone: Iterable[Ask]) -> bool:
        """The members beyond its size are elastic, and any member of the same size can go for one of them."""
        gang = member.app.gang
        if not (gang and gang.is_binding and member in gang.members and self._entitlement.takes_whole_gangs):
            return True
        if gang not in self._elastic:
            beyond = max(0, len(gang.members) - gang.size) if gang.started else 0
            self._elastic[gang] = Counter(
                ask.terms.shape.charge for ask in islice(reversed(gang.members), beyond)
            )
        amounts = member.terms.shape.charge
        elastic = self._elastic[gang][amounts]
        return (
            elastic > 0
            and sum(ask in gang.members and ask.terms.shape.charge == amounts for ask in gone) < elastic
        )


def interchangeable(entitlement: Entitlement, asks: Iterable[Ask]) -> list[list[Ask]]:
    """Possible victims in lists whose members differ only in age, newest first."""
    alike: dict[object, list[Ask]] = {}
    for ask in asks:
        app = ask.app
        owner = (app, ask in app.gang.members) if app.gang else app.accounts
        key = ask.shape.amounts, ask.shape.charge, owner, entitlement.reluctance(ask), ask.priority
        alike.setdefault(key, []).append(ask)
    return [
        sorted(each, key=lambda ask: (ask.created_at, ask.number), reverse=True) for each in alike.values()
    ]


def _freed_at(place: Node | Limit, ask: Ask) -> Amounts:
    return ask.shape.amounts if isinstance(place, Node) else ask.shape.charge


def _leaves_no_choice(place: Node | Limit, lack: Resources, kinds: Sequence[Sequence[Ask]]) -> bool:
    """Whether every one must go, as all the parts of a device must. A gang can go in several ways."""
    most: Resources = {}
    for alike in kinds:
        add(most, _freed_at(place, alike[0]), len(alike))
    return all(
        not alike[0].app.gang
        and any(most[name] <= lack.get(name, 0) for name, _ in _freed_at(place, alike[0]))
        for alike in kinds
    )


class Victims:
    """The evictions that are chosen for one offer, on top of those in a trial."""

    def __init__(
        self,
        trial: Trial,
        entitlement: Entitlement,
        gangs: Gangs,
        contested: Collection[str],
        is_needed: Callable[[Ask], bool] = lambda _: False,
    ) -> None:
        """`contested` are the resources that the asker lacks. What `is_needed` stays for its affinity."""
        self._trial, self._entitlement, self._gangs = trial, entitlement, gangs
        self._contested, self._is_needed = contested, is_needed
        self.chosen: dict[Eviction, bool] = {}  # and whether it straddles a guarantee
        self._singles: dict[Application, dict[Ask, Eviction]] = {}
        self._wholes: dict[Application, Eviction] = {}
        self._freed: dict[Node | Limit, Resources] = {}  # on nodes, by single victims only

    def asks(self) -> tuple[Ask, ...]:
        return tuple(ask for eviction in self.chosen for ask in eviction.asks)

    def cost(self) -> Cost:
        return combined([each.cost._replace(straddles=straddles) for each, straddles in self.chosen.items()])

    def freed(self, place: Node | Limit) -> Resources:
        freed = dict(self._freed.get(place, ()))
        for eviction in self._wholes.values() if isinstance(place, Node) else ():
            add(freed, eviction.frees(place).items())
        return freed

    def is_taken(self, ask: Ask) -> bool:
        if ask.leaving or self._trial.is_gone(ask) or ask.node is None:
            return True
        return not ask.foreign and (ask.app in self._wholes or ask in self._singles.get(ask.app, ()))

    def eviction_for(self, ask: Ask, *, may_straddle: bool = False) -> Eviction | None:
        """What evicting `ask` would take with it. None if that is not allowed."""
        self._trial.meter.steps += 10
        app = ask.app
        if self._is_needed(ask):
            return None
        if self._gangs.can_spare(ask, chain(self._trial.gone.get(app, ()), self._singles.get(app, ()))):
            single = Eviction((ask,), self._entitlement)
            if self.guarantee_in_the_way(single) is None:
                return single
            if not (may_straddle and app.gang and app.gang.is_binding and ask in app.gang.members):
                return None
        whole = self._gangs.whole(self._trial, app)
        return whole if whole and self.guarantee_in_the_way(whole, may_straddle) is None else None

    def guarantee_in_the_way(self, eviction: Eviction, may_straddle: bool = False) -> Queue | None:
        """A victim's queue keeps its guarantee in the resources that the asker lacks.

        A queue is guaranteed 4 GPUs and uses 6: a victim with 2 GPUs may go, and one with 3 may not. A gang
        of 6 may go whole as a last resort, since it could otherwise hold any amount on a guarantee of 1.
        """
        app, total = eviction.app, eviction.total
        reach = self._entitlement.reach(app.queue)
        if not isinstance(reach, Reach):
            return reach.queue
        straddles = may_straddle and self._entitlement.may_straddle and eviction.whole_gang
        absorbed = (
            total_of(ask.shape.charge for ask in self._singles.get(app, ())) if eviction.whole_gang else {}
        )
        earlier = total_of(ask.shape.charge for ask in self._trial.gone.get(app, ())) if straddles else {}
        straddles = straddles and len(eviction.asks) + len(self._trial.gone.get(app, ())) > 1
        # To lack GPUs is to lack those of the victim's model.
        contested = [name for name in total if self._is_contested(name)]
        for queue in reach.protected:
            freed = [book.get(queue.limit, {}) for book in (self._trial.freed, self._freed)]
            kept = {}
            for name in total.keys() & queue.guaranteed.keys():
                staying = (
                    queue.staying(name) - sum(book.get(name, 0) for book in freed) + absorbed.get(name, 0)
                )
                surplus = staying - queue.guaranteed[name]
                kept[name] = surplus + earlier.get(name, 0) > 0 if straddles else surplus >= total[name]
            # What is within a model's guarantee would be won back, however far over its total the queue is.
            kept |= {split_model(name)[0]: False for name, may_go in kept.items() if not may_go}
            if not all(kept.get(name, True) for name in contested):
                return queue
            if kept and not any(kept.values()) and self._entitlement.is_strict_about(contested):
                return queue
        return None

    def limiting_guarantee(self, asks: Sequence[Ask]) -> Queue | None:
        """The queue whose guarantee would be broken if all of these went, which are all in one leaf."""
        return self.guarantee_in_the_way(Eviction(asks, self._entitlement))

    def take(self, eviction: Eviction) -> list[Eviction]:
        """Returns the single victims that a whole gang has absorbed."""
        straddles = eviction.whole_gang and self.guarantee_in_the_way(eviction) is not None
        absorbed = list(self._singles.get(eviction.app, {}).values()) if eviction.whole_gang else []
        for single in absorbed:
            self._drop(single)
        if eviction.whole_gang:
            self._wholes[eviction.app] = eviction
        else:
            self._singles.setdefault(eviction.app, {})[eviction.asks[0]] = eviction
        self.chosen[eviction] = straddles
        self._count(eviction, 1)
        return absorbed

    def clear(self, objection: Objection) -> bool:
        """Take the cheapest of the allocations that a peer rule objects to."""
        self._trial.meter.steps += 2 * len(objection.allocations)
        present = [ask for ask in objection.allocations if not self._trial.is_gone(ask)]
        allowed = sorted(
            filter(self._entitlement.covers, present), key=lambda ask: cost_of(self._entitlement, ask)
        )
        gone = sum(map(self.is_taken, allowed))
        if len(allowed) < objection.excess:
            return False
        for ask in allowed:
            if gone >= objection.excess:
                break
            if not self.is_taken(ask) and (
                found := self.eviction_for(ask) or self.eviction_for(ask, may_straddle=True)
            ):
                self.take(found)
                gone = sum(map(self.is_taken, allowed)) if found.whole_gang else gone + 1
        return gone >= objection.excess

    def cover(self, place: Node | Limit, lack: Resources, kinds: Sequence[Sequence[Ask]]) -> Steps[bool]:
        """Take victims until nothing is lacking at a place. `kinds` come from `interchangeable`."""
        if not (missing := self._missing(place, lack)):
            return True
        kinds = [alike for alike in kinds if any(name in lack for name, _ in _freed_at(place, alike[0]))]
        before = list(self.chosen)
        for level in self._levels(place, lack, kinds):
            allowed = [alike for alike in kinds if level.admits(cost_of(self._entitlement, alike[0]))]
            found = yield from self._cover_greedily(place, lack, allowed, level)
            best = list(self.chosen) if found else None
            is_small = 1 < len(allowed) <= _EXACT_KINDS and (not found or self._might_be_bettered())
            if is_small and not _leaves_no_choice(place, missing, allowed):
                best_cost = self.cost() if found else None
                self._reset(before)
                best = self._cover_exactly(place, lack, allowed, level, best_cost) or best
            self._reset(before if best is None else best)
            if best is not None:
                return True
        return False

    def _might_be_bettered(self) -> bool:
        return len(self.chosen) <= _EXACT_VICTIMS and self.cost().victims != 1

    def _levels(
        self, place: Node | Limit, lack: Resources, kinds: Sequence[Sequence[Ask]]
    ) -> Iterator[_Level]:
        """From the mildest, those at which the victims add up to enough."""
        costs = [cost_of(self._entitlement, alike[0]) for alike in kinds]
        gangs = dict.fromkeys(
            alike[0].app for alike in kinds if alike[0].app.gang and self._entitlement.takes_whole_gangs
        )
        wholes = [whole.cost for app in gangs if (whole := self._gangs.whole(self._trial, app))]
        reluctances = sorted({cost.reluctance for cost in (*costs, *wholes)})
        priorities = sorted({cost.priority for cost in (*costs, *wholes)})

        def is_enough(level: _Level) -> bool:
            self._trial.meter.steps += len(kinds)
            most = self.freed(place)
            for alike, cost in zip(kinds, costs, strict=True):
                if level.admits(cost):
                    add(most, _freed_at(place, alike[0]), len(alike))
            return not shortfall(most, lack.items())

        for straddles in (False, True) if wholes and self._entitlement.may_straddle else (False,):
            enough = filter(
                is_enough, (_Level(straddles, *each) for each in product(reluctances, priorities))
            )
            yield from islice(enough, _LEVELS_TRIED)
            if next(enough, None):
                yield _Level(straddles, reluctances[-1], priorities[-1])

    def _cover_greedily(
        self, place: Node | Limit, lack: Resources, kinds: Sequence[Sequence[Ask]], level: _Level
    ) -> Steps[bool]:
        before = set(self.chosen)
        passed = dict.fromkeys(range(len(kinds)), 0)  # for each kind that is still of use, how many are taken
        while missing := self._missing(place, lack):
            options = []
            for at in list(passed):
                while passed[at] < len(kinds[at]) and not self._is_available(kinds[at][passed[at]]):
                    passed[at] += 1
                eviction = self._next_of(place, kinds[at][passed[at] : passed[at] + 1], missing, level)
                if eviction is None:
                    del passed[at]
                    continue
                freed = eviction.frees(place)
                gain = sum(min(freed.get(name, 0), amount) / amount for name, amount in missing.items())
                if gain:
                    options.append((len(eviction.asks) / gain, eviction.cost.ages, at, eviction))
                yield
            if not options:
                return False
            self.take(min(options)[-1])
        for eviction in sorted(self.chosen.keys() - before, key=lambda each: each.cost, reverse=True):
            needed_anyway = eviction.whole_gang and any(each.app is eviction.app for each in before)
            left = self.freed(place)
            add(left, eviction.frees(place).items(), -1)
            if not needed_anyway and not shortfall(left, lack.items()):
                self._drop(eviction)
        return True

    def _cover_exactly(
        self,
        place: Node | Limit,
        lack: Resources,
        kinds: Sequence[Sequence[Ask]],
        level: _Level,
        to_beat: Cost | None,
    ) -> list[Eviction] | None:
        best, tries = None, _EXACT_TRIES

        def go_on(first: int) -> None:
            nonlocal best, to_beat, tries
            cost, missing = self.cost(), self._missing(place, lack)
            if not missing and (to_beat is None or cost < to_beat):
                best, to_beat = list(self.chosen), cost
            for at in (
                range(first, len(kinds))
                if missing and not (to_beat and cost.victims >= to_beat.victims)
                else ()
            ):
                if tries > 0 and (eviction := self._next_of(place, kinds[at], missing, level)):
                    tries -= 1
                    absorbed = self.take(eviction)
                    go_on(at)
                    self._drop(eviction)
                    for single in absorbed:
                        self.take(single)

        go_on(0)
        return best

    def _next_of(
        self, place: Node | Limit, alike: Sequence[Ask], missing: Resources, level: _Level
    ) -> Eviction | None:
        ask = next(filter(self._is_available, alike), None)
        if ask is None or not any(name in missing for name, _ in _freed_at(place, ask)):
            return None
        eviction = self.eviction_for(ask, may_straddle=level.straddles)
        return eviction if eviction and level.admits(eviction.cost) else None

    def _is_contested(self, name: str) -> bool:
        return name in self._contested or split_model(name)[0] in self._contested

    def _is_available(self, ask: Ask) -> bool:
        return not (self.is_taken(ask) or self._is_needed(ask))

    def _missing(self, place: Node | Limit, lack: Resources) -> Resources:
        return shortfall(self.freed(place), lack.items())

    def _reset(self, evictions: list[Eviction]) -> None:
        if evictions != list(self.chosen):
            for eviction in list(self.chosen):
                self._drop(eviction)
            for eviction in evictions:
                self.take(eviction)

    def _drop(self, eviction: Eviction) -> None:
        if eviction.whole_gang:
            del self._wholes[eviction.app]
        else:
            del self._singles[eviction.app][eviction.asks[0]]
        del self.chosen[eviction]
        self._count(eviction, -1)

    def _count(self, eviction: Eviction, step: int) -> None:
        self._trial.meter.steps += 5
        places: tuple[Node | Limit, ...] = (
            *eviction.app.accounts,
            *(() if eviction.whole_gang else eviction.by_node),
        )
        for place in places:
            add(self._freed.setdefault(place, {}), eviction.frees(place).items(), step)
