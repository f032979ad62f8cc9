"""Real asks take their placeholders' places, and placeholders that are not used in time are given up."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from math import inf

from ..books.partition import Partition
from ..books.peer_check import AS_IT_IS
from ..config.app_tags import AppTags
from ..line.line import Line
from ..messages import AppState, Termination
from ..model.application import Application, Event
from ..model.ask import Ask, line_order
from ..model.demand import Job
from ..model.devices import Given
from ..model.gang import Placeholders, TaskGroup
from ..model.node import Node
from ..model.reservation import Holding, Tier
from ..model.resources import Room, covers
from ..model.shape import Shape
from ..model.steps import Steps
from ..model.topology import keeps_to_domains
from ..plan.limits import blocking_limit
from ..plan.packer import Plan
from ..plan.start import find_start
from ..plan.trial import Trial
from ..record import PlaceholderReplaced
from .base import Commit, Policy, Review

_TRIES_FOR_A_GANG = 20_000  # of a real ask against a placeholder; after that, each ask gets a few
_FEW_TRIES = 4


class PlaceholderSwaps(Policy):
    gangs_only = True

    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._untimed: dict[
            Application, Placeholders
        ] = {}  # with waiting placeholders, and no timeout running
        self._tries = 0

    def gang_declared(self, app: Application, tags: AppTags) -> None:
        if not (tags.gang_min or tags.total):
            age = max(0.0, self.partition.clock.now - tags.created_at) if tags.created_at else 0.0
            app.placeholders = Placeholders(max(0.001, app.placeholder_timeout - age))

    def arrived(self, ask: Ask) -> None:
        app, spec = ask.app, ask.terms.spec
        if (own := app.placeholders) and spec.placeholder:
            own.task_groups.setdefault(spec.task_group, TaskGroup(ask.shape.stated)).count += 1
            if own.timer is None:
                self._untimed[app] = own

    def withholds(self, ask: Ask) -> bool:
        app, spec = ask.app, ask.terms.spec
        if not ((own := app.placeholders) and app.gang and spec.task_group):
            return False
        group = own.task_groups.get(spec.task_group)
        if spec.placeholder:
            if app.gang.has_yet_to_start and not own.are_waiting:
                self._recall_real_asks(app, own)
            own.task_groups[spec.task_group].waiting[ask] = None
        elif app.gang.started and not (group and (group.spare or group.waiting)):
            return False
        else:
            own.awaiting[ask] = None
        self.partition.changes.gang_changed(app)
        return not spec.placeholder

    def withdrawn(self, ask: Ask) -> None:
        if (own := ask.app.placeholders) is None:
            return
        if ask.terms.spec.placeholder:
            own.task_groups[ask.terms.spec.task_group].waiting.pop(ask, None)
            self.partition.changes.gang_changed(ask.app)
        own.awaiting.pop(ask, None)
        if placeholder := own.replacing.pop(ask, None):
            del own.swaps[placeholder]

    def placed(self, ask: Ask) -> None:
        app = ask.app
        if (own := app.placeholders) and ask.terms.spec.placeholder:
            own.task_groups[ask.terms.spec.task_group].spare[ask] = None
            if app.placed_placeholders == 1:
                self._start_timeout(app, own)

    def leaving(self, ask: Ask) -> None:
        if (own := ask.app.placeholders) and ask.terms.spec.placeholder:
            own.task_groups[ask.terms.spec.task_group].spare.pop(ask, None)
            self.partition.changes.gang_changed(ask.app)

    def removed(self, ask: Ask, node: Node | None) -> None:
        self.leaving(ask)
        if node and (own := ask.app.placeholders) and (real := own.swaps.pop(ask, None)):
            del own.replacing[real]
            if self.partition.is_live(real.app):
                self._finish_swap(own, ask, real, node)

    def retired(self, app: Application) -> None:
        if app.placeholders:
            self._stop_timeout(app, app.placeholders)

    def gang_changed(self, app: Application) -> None:
        if not ((own := app.placeholders) and app.gang):
            return
        if not any(group.waiting or group.spare for group in own.task_groups.values()) or (
            app.is_held and not app.placed_placeholders
        ):
            self._stop_timeout(app, own)
        elif own.timer is None and own.are_waiting:
            self._untimed[app] = own
        if own.are_waiting and app.gang.has_yet_to_start:
            return
        self._tries = _TRIES_FOR_A_GANG
        self.partition.meter.steps += 5 * len(own.awaiting)
        for ask in sorted(own.awaiting, key=line_order):
            group = own.task_groups.get(ask.terms.spec.task_group)
            if not (group and (self._begin_swap(own, group, ask) or group.waiting)):
                del own.awaiting[ask]
                self.line.offer(ask)

    def wants_review(self) -> bool:
        return bool(self._untimed)

    def review(self, review: Review) -> Steps[None]:
        """A gang's timeout starts when any one placeholder could be placed."""
        for app, own in list(self._untimed.items()):
            by_shape = {ask.shape: ask for group in own.task_groups.values() for ask in group.waiting}
            self.partition.meter.steps += 2 + len(app.asks) // 8
            for ask in by_shape.values():
                outcome = yield from find_start(self.partition, Job.of([ask]))
                if isinstance(outcome, Plan) and app in self._untimed:
                    self._start_timeout(app, own)
                    break
            yield

    def _recall_real_asks(self, app: Application, own: Placeholders) -> None:
        """Those that came before the placeholders must not start without the gang."""
        for ask in [ask for group in app.groups.values() for ask in group.asks]:
            if ask.terms.spec.task_group and not ask.terms.spec.placeholder:
                self.commit.withdraw(ask)
                own.awaiting[ask] = None

    def _begin_swap(self, own: Placeholders, group: TaskGroup, real: Ask) -> bool:
        spare = chain(_of_its_rank(real, group), group.spare)
        large_enough = (each for each in spare if covers(dict(each.shape.amounts), real.shape.amounts))
        chosen = None
        for placeholder in islice(large_enough, max(_FEW_TRIES, self._tries)):
            self._tries -= 16 if real.terms.topology else 1
            if self._may_take_over(real, placeholder):
                chosen = placeholder
                break
            # If no placeholder's node will do, one still gives up its room, and the ask goes elsewhere.
            chosen = chosen or placeholder
        if chosen is None:
            for placeholder in list(group.spare):
                self._time_out(own, placeholder, f"it is too small for {real.key}")
            return False
        del own.awaiting[real]
        own.swaps[chosen], own.replacing[real] = real, chosen
        self.commit.evict(chosen, Termination.PLACEHOLDER_REPLACED, f"replaced by {real.key}")
        return True

    def _may_take_over(self, real: Ask, placeholder: Ask) -> bool:
        node, shape = placeholder.node, real.shape
        if node is None or not (node.suits(shape) and keeps_to_domains([(real, node)])):
            return False
        if shape.need and shape.need is not placeholder.terms.shape.need:
            trial = Trial(self.partition, Job.of([real]).asker())
            trial.remove(placeholder)
            if not self.partition.bookings.may_fit(shape, node, trial.room(node)):
                return False
        if shape.peers is None:
            return True
        self._tries -= 4
        trial = Trial(self.partition, None, shape.peers.watched())
        trial.remove(placeholder)
        return trial.admits(node, shape)

    def _finish_swap(self, own: Placeholders, placeholder: Ask, real: Ask, node: Node) -> None:
        partition, shape = self.partition, real.shape
        if partition.record.is_kept:
            names = (partition.name, real.app.id, real.key, placeholder.key)
            partition.record.add(PlaceholderReplaced(*names, placeholder.created_at))
        is_large_enough = covers(dict(placeholder.shape.amounts), shape.amounts)
        # A drain does not stop it: the room is the gang's already.
        is_there = partition.has_node(node) and shape.required_node in ("", node.id)
        is_admitted = node.unlimited or (node.passes(shape.filter) and AS_IT_IS.allows(node, shape))
        is_admitted = is_admitted and keeps_to_domains([(real, node)])
        if is_large_enough and is_there and is_admitted and (booked := self._book(placeholder, real, node)):
            own.task_groups[real.terms.spec.task_group].replaced += 1
            self.commit.place(real, node, booked)
        else:
            self.line.offer(real)
            if not real.app.is_held:
                self.commit.reserve(Job.of([real]), Tier.NOMINATION, Holding(shape.charge, real.app.limits))

    def _book(self, placeholder: Ask, real: Ask, node: Node) -> Shape | None:
        """With its placeholder's need it gets the same devices. With another it asks as any ask would."""
        shape, had, bookings = real.shape.plain, placeholder.shape.booking, self.partition.bookings
        if shape.need is None or node.unlimited:
            return bookings.restore(shape, node, Given())
        if had and not had.shared and shape.need is placeholder.terms.shape.need:
            booked = bookings.restore(shape, node, had.given)
            if Room(node.free).fits(booked.pieces) and had.equipment is node.equipment:
                return booked
        asker, now = Job.of([real]).asker(), self.partition.clock.now
        found = bookings.book(shape, node, Trial(self.partition, asker).room(node))
        if found is None or covers(placeholder.shape.by_name, found.charge):
            return found
        return None if blocking_limit(real.app.limits, found.charge, asker, now) else found

    def _start_timeout(self, app: Application, own: Placeholders) -> None:
        self._stop_timeout(app, own)
        clock = self.partition.clock
        own.timer = clock.call_at(clock.now + own.timeout, lambda: self._expire(app, own))

    def _stop_timeout(self, app: Application, own: Placeholders) -> None:
        self.partition.clock.cancel(own.timer)
        own.timer = None
        self._untimed.pop(app, None)

    def _expire(self, app: Application, own: Placeholders) -> None:
        own.timer = None
        gives_up = app.state is AppState.ACCEPTED
        doomed = [
            ask for ask in app.asks.values() if (gives_up or ask.terms.spec.placeholder) and not ask.leaving
        ]
        if not doomed:
            return
        own.never_started = own.never_started or not (app.gang and app.gang.started)
        self.commit.transition(app, Event.HARD_TIMEOUT if app.spec.hard_gang else Event.SOFT_TIMEOUT)
        for ask in doomed:
            self._time_out(own, ask, "its gang's placeholder timeout passed")
        if not app.placed:
            self.commit.transition(app, Event.PLACEHOLDERS_GONE)

    def _time_out(self, own: Placeholders, ask: Ask, message: str) -> None:
        if ask.terms.spec.placeholder:
            own.task_groups[ask.terms.spec.task_group].timed_out += 1
        self.commit.time_out(ask, message)


def _of_its_rank(real: Ask, group: TaskGroup) -> Iterator[Ask]:
    """The placeholder that was placed with this member's neighbours in mind."""
    rank = real.identity.rank
    return islice((each for each in group.spare if each.identity.rank == rank), rank < inf)
