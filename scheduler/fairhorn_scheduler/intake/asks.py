"""Asks and allocations arrive, change and are released."""

from dataclasses import replace

from fairhorn_contract import bounds
from fairhorn_contract.constraints import NO_CONSTRAINTS
from fairhorn_contract.tags import CONSTRAINTS, STOPPING

from ..messages import AppState, AskSpec, Rejected, Termination
from ..record import AskAdded, AskChanged, ForeignAdded, ReleaseConfirmed
from ..state.application import Application, Gang
from ..state.ask import Ask, Terms
from ..state.node import Node
from ..state.partition import Partition
from .applications import placeholder_timeout

_UNDER_WAY = (AppState.ACCEPTED, AppState.RUNNING)


def submit(partition: Partition, application_id: str, key: str, terms: Terms, node_id: str) -> None:
    if not 0 < len(key) <= bounds.MAX_NAME_CHARACTERS:
        raise Rejected(bounds.name_fault("an allocation", key))
    node = _node(partition, key, node_id) if node_id else None
    partition.version += 1
    if terms.foreign:
        _submit_foreign(partition, key, terms, node)
        return
    app = partition.apps.get(application_id)
    if app is None:
        raise Rejected(
            f"allocation {key!r} names application {application_id!r}, which is not in partition "
            f"{partition.name!r}; it was never accepted, or has ended"
        )
    ask = app.asks.get(key)
    if ask is None:
        ask = _add(partition, app, key, terms)
        if node is None:
            partition.enqueue(ask)
            is_plain = terms.created_at is None and terms.constraints is NO_CONSTRAINTS
            partition.last_plain_ask = ask if is_plain else None
    else:
        _change(partition, ask, terms, app.asks)
    if node is not None:
        if ask.node is None:
            partition.place(ask, node, terms.started_at or partition.clock.now)
            if terms.spec.tags.get(STOPPING) == "true":
                partition.expect_release(ask, Termination.PREEMPTED_BY_SCHEDULER)
        for policy in partition.policies:
            policy.charged_unchecked(app)


def repeat_last(partition: Partition, application_id: str, key: str, spec: AskSpec) -> bool:
    """Asks tend to come in runs, and the checks of the first hold for the rest. False if this is not one."""
    last = partition.last_plain_ask
    if last is None or (terms := last.terms).spec is not spec or (group := last.group) is None:
        return False
    app = last.app
    if app.spec.id != application_id or app.gang or key in app.asks or last.shape.peers:
        return False
    if not 0 < len(key) <= bounds.MAX_NAME_CHARACTERS or partition.ask_count >= bounds.MAX_ASKS:
        return False
    ask = app.asks[key] = Ask(key, terms, partition.clock.now, next(partition.numbers))
    ask.app, ask.group = app, group
    group.asks.append(ask)
    partition.ask_count += 1
    partition.version += 1
    if partition.record.keeps_asks:
        partition.record.add(AskAdded(partition.name, application_id, key, spec.resources))
    return True


def release(partition: Partition, application_id: str, key: str, termination: Termination) -> None:
    if not application_id:
        if foreign := partition.foreign.get(key):
            partition.remove(foreign)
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
    for ask in asks:
        if stopped or not ask.node:
            partition.stop(ask, "released by the resource manager")
        else:
            if partition.record.is_kept:
                partition.record.add(ReleaseConfirmed(partition.name, app.id, ask.key))
            partition.remove(ask)


def _node(partition: Partition, key: str, node_id: str) -> Node:
    if node_id not in partition.nodes:
        raise Rejected(
            f"allocation {key!r} names node {node_id!r}, which is not in partition {partition.name!r}"
        )
    return partition.nodes[node_id]


def _new_ask(partition: Partition, key: str, terms: Terms) -> Ask:
    if partition.ask_count >= bounds.MAX_ASKS:
        raise Rejected(f"allocation {key!r}: the partition has {bounds.MAX_ASKS} of them, which is the limit")
    now = partition.clock.now
    # An RM whose clock is ahead would otherwise put off every reservation and preemption by as much.
    created_at = now if terms.created_at is None else min(terms.created_at, now)
    return Ask(key, terms, created_at, next(partition.numbers))


def _add(partition: Partition, app: Application, key: str, terms: Terms) -> Ask:
    is_under_way = app.state in _UNDER_WAY
    if not is_under_way and app.state is AppState.FAILING:
        raise Rejected(f"allocation {key!r}: application {app.id!r} is failing, as its gang timed out")
    if terms.spec.placeholder and app.gang and not app.gang.uses_placeholders:
        raise Rejected(
            f"allocation {key!r} is a placeholder, and application {app.id!r} has the tag fairhorn/gang-min; "
            "use one of them"
        )
    ask = _new_ask(partition, key, terms)
    ask.app = app
    partition.admit(ask, app.asks)
    if partition.record.keeps_asks:
        partition.record.add(AskAdded(partition.name, app.spec.id, key, terms.spec.resources))
    if terms.created_at is not None and terms.created_at < app.submitted_at:
        app.submitted_at = terms.created_at
        partition.line.refresh(app)
    if terms.spec.placeholder and app.gang is None:
        gang = app.gang = Gang(timeout=placeholder_timeout(app.spec))
        gang.members = {
            each: None for each in app.allocations() if gang.includes(each) and not each.being_freed
        }
    if app.gang or not is_under_way:
        for policy in partition.policies:
            policy.arrived(ask)
    return ask


def _submit_foreign(partition: Partition, key: str, terms: Terms, node: Node | None) -> None:
    if node is None:
        raise Rejected(f"foreign allocation {key!r} names no node")
    if ask := partition.foreign.get(key):
        if ask.node is node:
            _change(partition, ask, terms, partition.foreign)
            return
        partition.remove(ask)
    ask = _new_ask(partition, key, terms)
    ask.placed_at = partition.clock.now
    partition.admit(ask, partition.foreign)
    partition.ledger.charge(ask, node)
    if partition.record.is_kept:
        partition.record.add(ForeignAdded(partition.name, key, node.id, terms.spec.resources))


def _change(partition: Partition, ask: Ask, sent: Terms, listing: dict[str, Ask]) -> None:
    """Take the size and the constraints from what was sent, and nothing else."""
    old = ask.terms
    tags = {name: text for name, text in sent.spec.tags.items() if name == CONSTRAINTS}
    source = sent if tags else old
    if sent.shape.amounts == old.shape.amounts and source.constraints == old.constraints:
        return
    node = ask.node
    # One that is about to take a placeholder's place keeps it, and is measured against it then.
    requeue = not node and not (ask.app.gang and ask in ask.app.gang.swaps.values())
    if node:
        partition.ledger.refund(ask, node)
    elif requeue:
        partition.withdraw(ask)
    partition.dismiss(ask, listing)
    ask.shape = partition.shapes.get(sent.shape.amounts, source.shape.filter, old.shape.required_node, None)
    spec = replace(old.spec, resources=sent.spec.resources, tags={**old.spec.tags, **tags})
    ask.terms = replace(old, spec=spec, shape=ask.shape, constraints=source.constraints)
    partition.admit(ask, listing)
    if partition.record.is_kept and node and ask.foreign:
        partition.record.add(ForeignAdded(partition.name, ask.key, node.id, spec.resources))
    elif partition.record.is_kept:
        partition.record.add(AskChanged(partition.name, ask.app.id, ask.key, spec.resources))
    if node:
        partition.ledger.charge(ask, node)
        for policy in () if ask.foreign else partition.policies:
            policy.charged_unchecked(ask.app)
    elif requeue:
        partition.enqueue(ask)
