"""Real asks take their placeholders' places, and placeholders that are not used in time are given up."""

from ..messages import AppState, Termination
from ..record import PlaceholderReplaced
from ..state.application import Application, Gang, PlaceholderHistory
from ..state.ask import Ask, line_order
from ..state.changes import Changes
from ..state.node import Node
from ..state.partition import Partition
from ..state.reservation import Claimant, Tier
from ..state.resources import covers
from ..state.topology import admits
from .base import Policy, Review
from .fit import blocking_limit, find_nodes, full_slot
from .lifecycle import Event, advance
from .packing import is_open_to


class Placeholders(Policy):
    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self._untimed: dict[Application, None] = {}  # with waiting placeholders, and no timeout running

    def arrived(self, ask: Ask) -> None:
        gang, spec = ask.app.gang, ask.terms.spec
        if gang and spec.placeholder:
            gang.history.setdefault(spec.task_group, PlaceholderHistory(ask.shape.amounts)).count += 1
            if gang.timer is None:
                self._untimed[ask.app] = None

    def placed(self, ask: Ask) -> None:
        app = ask.app
        if (gang := app.gang) and ask.terms.spec.placeholder:
            gang.spare_placeholders.setdefault(ask.terms.spec.task_group, {})[ask] = None
            if app.placeholders == 1:
                self._start_timeout(app, gang)

    def leaving(self, ask: Ask) -> None:
        if (gang := ask.app.gang) and ask.terms.spec.placeholder:
            spare = gang.spare_placeholders.get(ask.terms.spec.task_group, {})
            spare.pop(ask, None)
            self.partition.changes.unsettle(ask.app)

    def removed(self, ask: Ask, node: Node | None) -> None:
        gang = ask.app.gang
        if gang is None or not ask.terms.spec.placeholder:
            return
        self.leaving(ask)
        if node and (real := gang.swaps.pop(ask, None)):
            self._finish_swap(gang, ask, real, node)

    def prepare(self, changes: Changes) -> None:
        for app in changes.gangs:
            if app.gang and self.partition.is_live(app):
                self._settle(app, app.gang)
            else:
                self._untimed.pop(app, None)

    def wants_review(self) -> bool:
        return bool(self._untimed)

    def review(self, review: Review) -> None:
        """A gang's timeout starts when any one placeholder could be placed."""
        for app in list(self._untimed):
            by_shape = {ask.shape: ask for ask in app.waiting_asks() if ask.terms.spec.placeholder}
            review.work += len(app.asks) // 4 + 5 * len(by_shape)
            if app.gang and any(self._could_place(ask) for ask in by_shape.values()):
                self._start_timeout(app, app.gang)

    def _could_place(self, ask: Ask) -> bool:
        app, claimant = ask.app, Claimant.of((ask,))
        return bool(
            (app.has_slot or not full_slot(app.accounts))
            and not blocking_limit(self.partition, app.limits, ask.shape.amounts, claimant)
            and find_nodes(self.partition, (ask,), claimant)
        )

    def _settle(self, app: Application, gang: Gang) -> None:
        if not gang.history:
            waiting_groups: set[str] = set()
        else:
            waiting_groups = {
                ask.terms.spec.task_group for ask in app.waiting_asks() if ask.terms.spec.placeholder
            }
        if not waiting_groups and not any(gang.spare_placeholders.values()):
            self._stop_timeout(app, gang)
        if not gang.uses_placeholders:
            return
        if waiting_groups and not gang.started:
            # Real asks that came first must not start without the gang.
            in_line = [ask for group in app.groups.values() for ask in group.asks if _is_real_member(ask)]
            for ask in in_line:
                self.partition.withdraw(ask)
                gang.held_back[ask] = None
            return
        for ask in sorted(filter(_is_real_member, gang.held_back), key=line_order):
            if not self._begin_swap(gang, ask) and ask.terms.spec.task_group not in waiting_groups:
                del gang.held_back[ask]
                self.partition.line.offer(ask)

    def _begin_swap(self, gang: Gang, real: Ask) -> bool:
        spare = gang.spare_placeholders.get(real.terms.spec.task_group, {})
        too_small, chosen = [], None
        for placeholder in spare:
            if not covers(dict(placeholder.shape.amounts), real.shape.amounts):
                too_small.append(placeholder)
            elif self._may_take_over(real, placeholder):
                chosen = placeholder
                break
            else:
                # If no placeholder's node will do, one still gives up its room, and the ask goes elsewhere.
                chosen = chosen or placeholder
        if chosen is None:
            for placeholder in too_small:
                self._time_out(gang, placeholder, f"it is too small for {real.key}")
            return False
        del gang.held_back[real]
        gang.swaps[chosen] = real
        self.partition.evict(chosen, Termination.PLACEHOLDER_REPLACED, f"replaced by {real.key}")
        return True

    def _may_take_over(self, real: Ask, placeholder: Ask) -> bool:
        node = placeholder.node
        if node is None or not is_open_to(node, real.shape):
            return False
        with self.partition.topology.supposing([(node, placeholder.shape, -1)]):
            return admits(node, real.shape)

    def _finish_swap(self, gang: Gang, placeholder: Ask, real: Ask, node: Node) -> None:
        partition = self.partition
        if not partition.is_live(real.app):
            return
        if partition.record.is_kept:
            names = (partition.name, real.app.id, real.key, placeholder.key)
            partition.record.add(PlaceholderReplaced(*names, placeholder.created_at))
        is_large_enough = covers(dict(placeholder.shape.amounts), real.shape.amounts)
        # A drain does not stop it: the room is the gang's already.
        is_there = node.id in partition.nodes and real.shape.required_node in ("", node.id)
        if is_large_enough and is_there and admits(node, real.shape):
            gang.history[real.terms.spec.task_group].replaced += 1
            gang.taking_over = real
            partition.place(real, node)
            gang.taking_over = None
            return
        partition.line.offer(real)
        partition.reserve((real,), Tier.CLAIM, (), real.app.limits)

    def _start_timeout(self, app: Application, gang: Gang) -> None:
        self._stop_timeout(app, gang)
        clock = self.partition.clock
        gang.timer = clock.call_at(clock.now + gang.timeout, lambda: self._expire(app, gang))

    def _stop_timeout(self, app: Application, gang: Gang) -> None:
        self.partition.clock.cancel(gang.timer)
        gang.timer = None
        self._untimed.pop(app, None)

    def _expire(self, app: Application, gang: Gang) -> None:
        partition = self.partition
        gang.timer = None
        gives_up = app.state is AppState.ACCEPTED
        doomed = [
            ask for ask in app.asks.values() if (gives_up or ask.terms.spec.placeholder) and not ask.leaving
        ]
        if not doomed:
            return
        if not gang.started:
            gang.total = ()  # whatever it asks for next is scheduled as ordinary work
        advance(partition, app, Event.HARD_TIMEOUT if app.spec.hard_gang else Event.SOFT_TIMEOUT)
        for ask in doomed:
            self._time_out(gang, ask, "its gang's placeholder timeout passed")
        if not app.placed:
            advance(partition, app, Event.PLACEHOLDERS_GONE)

    def _time_out(self, gang: Gang, ask: Ask, message: str) -> None:
        if ask.terms.spec.placeholder:
            gang.history[ask.terms.spec.task_group].timed_out += 1
        if ask.node:
            self.partition.evict(ask, Termination.TIMEOUT, message)
        else:
            self.partition.announce_release(ask, Termination.TIMEOUT, message)
            self.partition.remove(ask)


def _is_real_member(ask: Ask) -> bool:
    return bool(ask.terms.spec.task_group) and not ask.terms.spec.placeholder
