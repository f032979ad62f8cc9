"""Asks and allocations arrive, change and are released."""

from __future__ import annotations

from dataclasses import replace

from fairhorn_contract import bounds
from fairhorn_contract.tags import CLAIMS, CONSTRAINTS, FRACTION, GANG_MIN, MIN_RESOURCES, STOPPING, TRUE

from ..config.app_tags import AppTags
from ..messages import AppState, AskSpec, Placed, Rejected, Termination
from ..model.application import Application
from ..model.ask import Ask
from ..model.devices import need_of
from ..model.node import Node
from ..model.terms import Terms, TermsReader
from ..record import AskAdded, AskChanged, ForeignAdded, ReleaseConfirmed
from . import devices
from .commit import Committer

_FAILING = AppState.FAILING


class AskIntake:
    def __init__(self, commit: Committer) -> None:
        self._commit, self._partition = commit, commit.partition
        self._reader = TermsReader(commit.partition.shapes)
        self._last_plain: Ask | None = None  # the newest ask, if it has no rules or creation time

    def submit(self, application_id: str, key: str, spec: AskSpec, node_id: str) -> None:
        partition, commit = self._partition, self._commit
        terms = self._reader.read(key, spec)
        if not 0 < len(key) <= bounds.MAX_NAME_CHARACTERS:
            raise Rejected(bounds.name_fault("an allocation", key))
        node = self._node(key, node_id) if node_id else None
        partition.version += 1
        if terms.foreign:
            self._submit_foreign(key, terms, node)
            return
        app = partition.apps.get(application_id)
        if app is None:
            raise Rejected(
                f"allocation {key!r} names application {application_id!r}, which is not in partition "
                f"{partition.name!r}; it was never accepted, or has ended"
            )
        ask = app.asks.get(key)
        if not (terms.shape.stated or terms.shape.need or node or (ask and ask.node)):
            raise Rejected(f"allocation {key!r}: it asks for no resources")
        if ask is None:
            ask = self._add(app, key, terms, is_placed=node is not None)
            if node is None:
                commit.enqueue(ask)
                is_plain = terms.created_at is None and not terms.has_rules
                self._last_plain = ask if is_plain else None
                return
        else:
            self._change(ask, terms, node, app.asks)
        if node is not None and ask.node is None:
            booked, now = devices.restored(partition, ask, node, terms.given), partition.clock.now
            commit.place(ask, node, booked, min(terms.started_at or now, now))
        if ask.node:
            self._note_stopping(ask, terms)
            for hook in commit.hooks.reported:
                hook(ask)

    def repeat_last(self, application_id: str, key: str, spec: AskSpec) -> bool:
        """Asks come in runs, and the checks of the first hold for the rest. False if this is not one."""
        partition, last = self._partition, self._last_plain
        if last is None or (terms := last.terms).spec is not spec or (group := last.group) is None:
            return False
        app = last.app
        if (
            app.spec.id != application_id
            or app.gang
            or app.parts
            or key in app.asks
            or last.shape.peers
            or last.reservation
        ):
            return False
        if not 0 < len(key) <= bounds.MAX_NAME_CHARACTERS or partition.ask_count >= bounds.MAX_ASKS:
            return False
        if partition.peers.unfilled:
            return False
        ask = app.asks[key] = Ask(key, terms, partition.clock.now, next(partition.numbers))
        ask.app, ask.group = app, group
        group.asks.append(ask)
        partition.ask_count += 1
        partition.version += 1
        if partition.record.keeps_asks:
            partition.record.add(AskAdded(partition.name, application_id, key, spec.resources))
        for hook in self._commit.hooks_without_gang.arrived:
            hook(ask)
        return True

    def forget_last(self) -> None:
        """Call when the checks of an ask may come out otherwise."""
        self._last_plain = None

    def release(self, application_id: str, key: str, termination: Termination) -> None:
        partition, commit = self._partition, self._commit
        if not application_id:
            if foreign := partition.foreign.get(key):
                commit.remove(foreign)
            return
        app = partition.apps.get(application_id)
        if app is None:
            return
        stopped = termination is Termination.STOPPED_BY_RM
        if key:
            # A confirmation that meets a waiting ask was meant for an earlier use of the key.
            asks = [ask] if (ask := app.asks.get(key)) and (ask.node or stopped) else []
        else:
            waiting = () if termination is Termination.TIMEOUT else app.waiting_asks()
            asks = [*waiting, *app.allocations()]
        commit.stop(
            asks if stopped else [ask for ask in asks if not ask.node], "released by the resource manager"
        )
        for ask in () if stopped else [ask for ask in asks if ask.node]:
            if partition.record.is_kept:
                partition.record.add(ReleaseConfirmed(partition.name, app.id, ask.key))
            commit.remove(ask)

    def _node(self, key: str, node_id: str) -> Node:
        partition = self._partition
        if node_id not in partition.nodes:
            raise Rejected(
                f"allocation {key!r} names node {node_id!r}, which is not in partition {partition.name!r}"
            )
        return partition.nodes[node_id]

    def _new_ask(self, key: str, terms: Terms) -> Ask:
        partition, now = self._partition, self._partition.clock.now
        if partition.ask_count >= bounds.MAX_ASKS:
            raise Rejected(
                f"allocation {key!r}: the partition has {bounds.MAX_ASKS} of them, which is the limit"
            )
        # An RM whose clock is ahead would otherwise put off every reservation and preemption by as much.
        created_at = now if terms.created_at is None else min(terms.created_at, now)
        return Ask(key, terms, created_at, next(partition.numbers))

    def _add(self, app: Application, key: str, terms: Terms, *, is_placed: bool) -> Ask:
        partition, commit, spec = self._partition, self._commit, terms.spec
        if app.state is _FAILING:
            raise Rejected(f"allocation {key!r}: application {app.id!r} is failing, as its gang timed out")
        if spec.placeholder and app.gang and not app.gang.uses_placeholders:
            raise Rejected(
                f"allocation {key!r} is a placeholder, and application {app.id!r} has the tag "
                f"{GANG_MIN} or {MIN_RESOURCES}; use one of them"
            )
        if not is_placed:
            terms.check_runtime(key, app.queue.path, app.queue.settings)
        ask = self._new_ask(key, terms.in_queue(app.queue.settings).in_topology(app.topology))
        ask.app = app
        commit.enlist(ask, app.asks)
        if partition.record.keeps_asks:
            partition.record.add(AskAdded(partition.name, app.spec.id, key, spec.resources))
        if (priority := ask.priority) < app.lowest_priority:
            app.lowest_priority = priority
        if ask.created_at < app.submitted_at and terms.created_at is not None:
            app.submitted_at = ask.created_at
            commit.line.refresh(app)
        if spec.placeholder and app.gang is None:
            commit.declare_gang(app, AppTags())
        for hook in (commit.hooks if app.gang else commit.hooks_without_gang).arrived:
            hook(ask)
        return ask

    def _submit_foreign(self, key: str, terms: Terms, node: Node | None) -> None:
        partition, commit = self._partition, self._commit
        if node is None:
            raise Rejected(f"foreign allocation {key!r} names no node")
        ask = partition.foreign.get(key)
        if ask and ask.node is node:
            self._change(ask, terms, node, partition.foreign)
        else:
            if ask:
                commit.remove(ask)
            ask = self._new_ask(key, terms)
            ask.placed_at = partition.clock.now
            commit.enlist(ask, partition.foreign)
            booked = devices.restored(partition, ask, node, terms.given)
            ask.shape = partition.shapes.with_peers(booked, ask.shape.peers)
            partition.ledger.charge(ask, node)
            if partition.record.is_kept:
                partition.record.add(ForeignAdded(partition.name, key, node.id, terms.spec.resources))
        self._note_stopping(ask, terms)

    def _note_stopping(self, ask: Ask, sent: Terms) -> None:
        if ask.node and not ask.leaving and sent.spec.tags.get(STOPPING) == TRUE:
            if sent.grace != ask.terms.grace:
                listing = self._partition.foreign if ask.foreign else ask.app.asks
                self._commit.rebook(ask, ask.node, replace(ask.terms, grace=sent.grace), listing)
            self._commit.expect_release(ask, Termination.STOPPED_BY_RM)

    def _change(self, ask: Ask, sent: Terms, reported_on: Node | None, listing: dict[str, Ask]) -> None:
        partition, commit, record = self._partition, self._commit, self._partition.record
        old, before = ask.terms, ask.node
        terms = self._changed_terms(old, sent)
        if before:
            node = reported_on or before
            given = devices.as_reported(ask, sent, node)
            if terms is not old or node is not before or given != devices.given_to(ask):
                commit.rebook(ask, node, terms, listing, given)
            if node is not before:
                if record.is_kept:
                    record.add(ReleaseConfirmed(partition.name, ask.app.id, ask.key))
                has = ask.shape.booking.devices if ask.shape.booking else None
                record.add(
                    Placed(
                        partition.name, ask.app.id, ask.key, node.id, terms.spec, -1.0, has, ask.shape.charge
                    )
                )
        elif terms is not old:
            # One that is about to take a placeholder's place keeps it, and is measured against it then.
            is_replacing = ask.app.placeholders and ask in ask.app.placeholders.replacing
            requeue = _fits_otherwise(terms, old) and not is_replacing
            if requeue:
                commit.withdraw(ask)
            commit.restate(ask, terms, listing)
            if requeue:
                commit.enqueue(ask)
        if record.is_kept and _fits_otherwise(terms, old):
            if before and ask.foreign:
                record.add(ForeignAdded(partition.name, ask.key, before.id, terms.spec.resources))
            else:
                record.add(AskChanged(partition.name, ask.app.id, ask.key, terms.spec.resources))

    def _changed_terms(self, old: Terms, sent: Terms) -> Terms:
        """The size, constraints, devices and protection come from what was sent, and nothing else."""
        tags = {
            name: text for name, text in sent.spec.tags.items() if name in (CONSTRAINTS, FRACTION, CLAIMS)
        }
        source = sent if CONSTRAINTS in tags else old
        need = sent.shape.need if FRACTION in tags or CLAIMS in tags else old.shape.need
        if need and need.portion and sent.spec.resources.get(need.portion.resource) != 1:
            need = need_of(
                None, old.spec.tags.get(CLAIMS)
            )  # it no longer asks for one device to take a part of
        shape = self._partition.shapes.plain(
            sent.shape.stated, source.shape.filter, old.shape.required_node, need
        )
        if shape is old.shape and source.constraints == old.constraints:
            return old if sent.evict == old.evict else replace(old, evict=sent.evict)
        spec = replace(old.spec, resources=sent.spec.resources, tags={**old.spec.tags, **tags})
        return replace(old, spec=spec, shape=shape, constraints=source.constraints, evict=sent.evict)


def _fits_otherwise(terms: Terms, old: Terms) -> bool:
    return terms.spec is not old.spec
