"""Asks and allocations arrive, change and are released."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import inf

from fairhorn_contract import bounds
from fairhorn_contract.tags import (
    CLAIMS,
    CONSTRAINTS,
    FRACTION,
    GANG_MIN,
    MIN_RESOURCES,
    PARTS,
    STOPPING,
    TRUE,
)

from ..config.app_tags import AppTags
from ..identity import Identity
from ..messages import AppState, AskSpec, Placed, Rejected, Termination
from ..model.application import Application
from ..model.ask import Ask
from ..model.demand import Group
from ..model.devices import need_of
from ..model.node import Node
from ..model.terms import Terms, TermsReader
from ..record import AskAdded, AskChanged, ForeignAdded, ReleaseConfirmed
from . import devices
from .commit import Committer

# Reading an enum's member is slow enough to show on every ask.
_FAILING, _STOPPED = AppState.FAILING, Termination.STOPPED_BY_RM
_RELEASED = "released by the resource manager"

# The application, the key, the spec, the node and the identity, as in `Scheduler.submit`.
Submission = tuple[str, str, AskSpec, str, Identity | None]
OnRejected = Callable[[str, str, Rejected], None]  # is given the application and the key


class AskIntake:
    def __init__(self, commit: Committer) -> None:
        self._commit, self._partition = commit, commit.partition
        self._reader = TermsReader(commit.partition.shapes)

    def submit(self, asks: Iterable[Submission], on_rejected: OnRejected) -> None:
        partition, join, now = self._partition, self._commit.join, self._partition.clock.now
        group, like_app_id, like_spec = None, "", None
        for app_id, key, spec, node_id, identity in asks:
            if spec is not like_spec or app_id != like_app_id:
                group, like_app_id, like_spec = self._group_to_join(app_id, spec), app_id, spec
            # Most asks line up behind one with the same terms, for which all else has been checked and done.
            if group is not None:
                last = group.asks[-1]
                terms, app = last.terms, last.app
                identity = identity or terms.identity
                if (created_at := identity.created_at) is None or created_at > now:
                    created_at = now
                if (
                    created_at >= last.created_at
                    and not (node_id or key in app.asks)
                    and 0 < len(key) <= bounds.MAX_NAME_CHARACTERS
                    and partition.ask_count < bounds.MAX_ASKS
                ):
                    number = next(partition.numbers)
                    join(Ask(key, identity, terms, terms.shape, created_at, number, app, group), group)
                    continue
            like_spec = None  # what follows may change the group
            try:
                self._submit(app_id, key, spec, node_id, identity)
            except Rejected as error:
                on_rejected(app_id, key, error)

    def _group_to_join(self, application_id: str, spec: AskSpec) -> Group | None:
        terms, app = self._reader.known.get(spec), self._partition.apps.get(application_id)
        if terms is None or app is None or app.gang or self._partition.peers.censuses:
            return None
        if terms.runtime < inf or app.queue.settings.runtime < inf:
            return None
        group = app.groups.get(terms.group_key)
        return group if group and group.asks[-1].terms is terms else None

    def _submit(
        self, application_id: str, key: str, spec: AskSpec, node_id: str, identity: Identity | None
    ) -> None:
        partition, commit, terms = self._partition, self._commit, self._reader.read(key, spec)
        if not 0 < len(key) <= bounds.MAX_NAME_CHARACTERS:
            raise Rejected(bounds.name_fault("an allocation", key))
        identity = identity or terms.identity
        node = self._node(key, node_id) if node_id else None
        partition.version += 1
        if terms.foreign:
            self._submit_foreign(key, terms, identity, node)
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
            ask = self._add(app, key, terms, identity, node)
            if node is None:
                commit.enqueue(ask)
                return
        else:
            self._change(ask, terms, identity, node, app.asks)
        if node is not None and ask.node is None:
            booked, now = devices.restored(partition, ask, node, terms.given), partition.clock.now
            commit.place(ask, node, booked, min(identity.started_at or now, now))
        if ask.node:
            self._note_stopping(ask, terms)
            for hook in commit.hooks.reported:
                hook(ask)

    def release(self, application_id: str, key: str, termination: Termination) -> None:
        partition, commit = self._partition, self._commit
        if not application_id:
            if foreign := partition.foreign.get(key):
                commit.remove(foreign)
            return
        app = partition.apps.get(application_id)
        if app is None:
            return
        stopped = termination is _STOPPED
        if key:
            # A confirmation that meets a waiting ask was meant for an earlier use of the key.
            asks = [ask] if (ask := app.asks.get(key)) and (ask.node or stopped) else []
        else:
            waiting = () if termination is Termination.TIMEOUT else app.waiting_asks()
            asks = [*waiting, *app.allocations()]
        if stopped:
            commit.stop(asks, _RELEASED)
            return
        commit.stop([ask for ask in asks if not ask.node], _RELEASED)
        for ask in [ask for ask in asks if ask.node]:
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

    def _new_ask(self, key: str, terms: Terms, identity: Identity) -> Ask:
        partition, created_at = self._partition, identity.created_at
        if partition.ask_count >= bounds.MAX_ASKS:
            raise Rejected(
                f"allocation {key!r}: the partition has {bounds.MAX_ASKS} of them, which is the limit"
            )
        # An RM whose clock is ahead would otherwise put off every reservation and preemption by as much.
        if created_at is None or created_at > partition.clock.now:
            created_at = partition.clock.now
        return Ask(key, identity, terms, terms.shape, created_at, next(partition.numbers))

    def _add(self, app: Application, key: str, terms: Terms, identity: Identity, node: Node | None) -> Ask:
        partition, commit, spec = self._partition, self._commit, terms.spec
        if app.state is _FAILING:
            raise Rejected(f"allocation {key!r}: application {app.id!r} is failing, as its gang timed out")
        if spec.placeholder and app.gang and not app.gang.uses_placeholders:
            raise Rejected(
                f"allocation {key!r} is a placeholder, and application {app.id!r} has the tag "
                f"{GANG_MIN} or {MIN_RESOURCES}; use one of them"
            )
        settings = app.queue.settings
        if terms.runtime < inf and node is None:
            terms.check_runtime(key, app.queue.path, settings)
        if settings.runtime < inf or app.topology:
            terms = self._reader.adapted(terms, settings, app.topology)
        ask = self._new_ask(key, terms, identity)
        ask.app = app
        commit.enlist(ask, app.asks)
        if partition.record.keeps_asks:
            partition.record.add(AskAdded(partition.name, app.spec.id, key, spec.resources))
        if (priority := ask.priority) < app.lowest_priority:
            app.lowest_priority = priority
        if ask.created_at < app.submitted_at and identity.created_at is not None:
            app.submitted_at = ask.created_at
            commit.line.refresh(app)
        if spec.placeholder and app.gang is None:
            commit.declare_gang(app, AppTags())
        for hook in (commit.hooks if app.gang else commit.hooks_without_gang).arrived:
            hook(ask)
        return ask

    def _submit_foreign(self, key: str, terms: Terms, identity: Identity, node: Node | None) -> None:
        partition, commit = self._partition, self._commit
        if node is None:
            raise Rejected(f"foreign allocation {key!r} names no node")
        ask = partition.foreign.get(key)
        if ask and ask.node is node:
            self._change(ask, terms, identity, node, partition.foreign)
        else:
            if ask:
                commit.remove(ask)
            ask = self._new_ask(key, terms, identity)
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

    def _change(
        self, ask: Ask, sent: Terms, identity: Identity, reported_on: Node | None, listing: dict[str, Ask]
    ) -> None:
        partition, commit, record = self._partition, self._commit, self._partition.record
        old, before = ask.terms, ask.node
        terms = self._changed_terms(ask, sent, identity)
        if before:
            node = reported_on or before
            given = devices.as_reported(ask, sent, node)
            if terms is not old or node is not before or given != devices.given_to(ask):
                commit.rebook(ask, node, terms, listing, given)
            if node is not before:
                if record.is_kept:
                    record.add(ReleaseConfirmed(partition.name, ask.app.id, ask.key))
                has = ask.shape.booking.devices if ask.shape.booking else None
                names = partition.name, ask.app.id, ask.key, node.id
                record.add(Placed(*names, terms.spec, -1.0, has, ask.shape.charge, ask.identity))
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

    def _changed_terms(self, ask: Ask, sent: Terms, identity: Identity) -> Terms:
        """The size, constraints, devices, parts and protection come from what was sent, and nothing else."""
        old = ask.terms
        tags = {name: text for name, text in identity.tags.items() if name in (CONSTRAINTS, FRACTION, CLAIMS)}
        source = sent if CONSTRAINTS in tags else old
        need = sent.shape.need if FRACTION in tags or CLAIMS in tags else old.shape.need
        if need and need.portion and sent.spec.resources.get(need.portion.resource) != 1:
            need = need_of(
                None, old.spec.tags.get(CLAIMS)
            )  # it no longer asks for one device to take a part of
        shape = self._partition.shapes.plain(
            sent.shape.stated, source.shape.filter, old.shape.required_node, need
        )
        is_relabelled = CONSTRAINTS in tags and identity.labels != ask.identity.labels
        topology = old.topology
        if PARTS in identity.tags and not ask.foreign:
            tags[PARTS], topology = identity.tags[PARTS], sent.in_topology(ask.app.topology).topology
        is_alike = shape is old.shape and source.constraints == old.constraints and topology == old.topology
        if is_alike and not is_relabelled:
            return old if sent.evict == old.evict else replace(old, evict=sent.evict)
        spec = replace(old.spec, resources=sent.spec.resources, tags={**ask.identity.tags, **tags})
        return replace(
            old,
            spec=spec,
            identity=Identity(spec.tags),
            shape=shape,
            constraints=source.constraints,
            evict=sent.evict,
            topology=topology,
        )


def _fits_otherwise(terms: Terms, old: Terms) -> bool:
    return terms.spec is not old.spec
