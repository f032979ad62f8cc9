"""With few possible victims, every set of them is tried.

Choosing them member by member, and for the nodes before the limits, can take three where two would do. That
matters most where there is little to choose from.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, combinations
from math import inf

from ..model.ask import Ask
from ..model.demand import Job
from ..model.node import Node
from ..model.reservation import by_node
from ..model.shape import Shape
from ..model.steps import Steps, within
from .cheapest import Cheapest, Survey
from .chooser import Ranked
from .devices import charged_names
from .entitlement import Entitlement
from .free_now import FreeNow, Load, Whose
from .packer import Plan
from .search import pack
from .trial import Trial, TrialAfterReleases
from .victims import Cost, combined, cost_of

_FEW = 10
_MOST_STEPS = 150_000


def improve(
    known: Plan | None,
    job: Job,
    before: TrialAfterReleases,
    chooser: Cheapest,
    entitlement: Entitlement,
    evictable: Survey,
) -> Steps[Plan | None]:
    """The cheapest plan that it finds, which may be the known one."""
    if len(evictable) > _FEW or (known and not known.displaced):
        return known
    asks = [ask for each in evictable.values() for ask in each.asks if ask.node and not ask.leaving]
    if len(asks) > _FEW:
        return known
    search = _Search(job, before, chooser, entitlement, known)
    yield from within(before.meter, _MOST_STEPS, search.run(asks))
    return search.best


class _Search:
    def __init__(
        self,
        job: Job,
        before: TrialAfterReleases,
        chooser: Cheapest,
        entitlement: Entitlement,
        known: Plan | None,
    ) -> None:
        self._job, self._before, self._chooser, self._entitlement = job, before, chooser, entitlement
        self.best = known
        self._to_beat = known and (self._cost_if_allowed(known) or self._least_cost(known.displaced))

    def run(self, asks: Sequence[Ask]) -> Steps[None]:
        if not (yield from self._without(asks)):
            return
        self._before.meter.steps += 10 << len(asks)
        sets = [each for size in range(1, len(asks) + 1) for each in combinations(asks, size)]
        for least, at in sorted([(self._least_cost(each), at) for at, each in enumerate(sets)]):
            if self._to_beat and least >= self._to_beat:
                return
            plan = yield from self._without(sets[at])
            cost = plan and self._cost_if_allowed(plan)
            if cost and not (self._to_beat and cost >= self._to_beat):
                self.best, self._to_beat = plan, cost

    def _without(self, victims: Sequence[Ask]) -> Steps[Plan | None]:
        job, trial = self._job, self._before.fork()
        for ask in victims:
            trial.remove(ask)
        if any(trial.lack_under(limit, trial.total) for limit in job.app.limits):
            return None
        outcome = yield from pack(trial, job, _FreedToo(trial))
        return outcome._replace(displaced=tuple(victims)) if isinstance(outcome, Plan) else None

    def _least_cost(self, victims: Iterable[Ask]) -> Cost:
        return combined([cost_of(self._entitlement, ask) for ask in victims])

    def _cost_if_allowed(self, plan: Plan) -> Cost | None:
        lack: list[str] = []
        for node, amounts in by_node(plan.assignments).items():
            lack += charged_names(node, self._before.room(node).lack(tuple(amounts.items())))
        victims = self._chooser.victims(self._before, lack)
        # Gangs last, since only a gang may take its queue below the guarantee.
        for ask in sorted(plan.displaced, key=lambda ask: ask.app.gang is not None):
            if not victims.is_taken(ask):
                eviction = victims.eviction_for(ask) or victims.eviction_for(ask, may_straddle=True)
                if eviction is None:
                    return None
                victims.take(eviction)
        return victims.cost() if set(victims.asks()) == set(plan.displaced) else None


class _FreedToo(FreeNow):
    """Also ranks the nodes whose room exists only in the trial."""

    def beyond_unheld(self, trial: Trial) -> list[list[Node]]:
        ledger = trial.partition.ledger
        return [[*trial.touched(), *ledger.held_nodes, *(ask.node for ask in ledger.leaving if ask.node)]]

    def ranking(self, trial: Trial, shape: Shape) -> Steps[Iterable[Ranked]]:
        (nodes,) = self.beyond_unheld(trial)
        trial.meter.steps += len(nodes)
        first = [Ranked(Load(Whose.OWN, -inf), node.id, node) for node in dict.fromkeys(nodes)]
        return chain(first, (yield from super().ranking(trial, shape)))
