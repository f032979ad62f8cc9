"""Explanations and dry runs as text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from fairhorn_cli.views.layout import count, override_text, reason_name, span, table
from fairhorn_contract.devices import exactly
from fairhorn_contract.units import format_resources
from fairhorn_proto import admin_pb2 as admin


def explanations(answers: Sequence[admin.Explanation], now: float) -> Iterator[str]:
    for position, answer in enumerate(answers):
        if position:
            yield ""
        yield _title(answer)
        if not any(cause.message and cause.message in answer.summary for cause in answer.causes):
            yield f"  {answer.summary}"
        yield from _labelled(_facts(answer, now))


def where_it_runs(answer: admin.ListAllocationsResponse) -> Iterator[str]:
    if nodes := Counter(each.node_id for each in answer.allocations):
        more = f"; {count(answer.omitted, 'more allocation')} not listed" if answer.omitted else ""
        yield from _labelled([("Runs on", node_list(nodes) + more)])


def dry_run(answer: admin.DryRunResponse) -> Iterator[str]:
    yield answer.summary
    facts = [("Queue", answer.queue)] if answer.queue else []
    if nodes := Counter(filter(None, answer.node_ids)):
        facts.append(("Nodes", node_list(nodes)))
    yield from _labelled([*facts, *_causes(answer.causes)])
    if answer.victims:
        yield ""
        rows = (
            [
                each.application_id,
                each.pod or each.allocation_key,
                each.queue,
                each.node_id,
                format_resources(exactly(each.resources, each.exact_resources)),
            ]
            for each in answer.victims
        )
        yield from table(["WOULD PREEMPT", "ALLOCATION", "QUEUE", "NODE", "USES"], sorted(rows))


def overridden(application: admin.Application) -> str:
    name = application.workload or application.id
    text = f"{name} in {application.queue}: {override_text(application.override) or 'no override'}"
    if application.override.held and application.allocations:
        text += f"; it keeps its {count(application.allocations, 'allocation')}"
    return text


def node_list(asks_by_node: Counter[str]) -> str:
    return ", ".join(f"{name} (x{asks})" if asks > 1 else name for name, asks in sorted(asks_by_node.items()))


def _title(answer: admin.Explanation) -> str:
    whole = answer.workload if answer.pod else answer.application_id
    part = answer.pod or answer.allocation_key
    title = whole or part
    if answer.queue:
        title += f" in {answer.queue}"
    if whole and part:
        title += f": {part}"
    if answer.count > 1:
        title += f" and {count(answer.count - 1, 'more pod' if answer.pod else 'more ask')} like it"
    return title


def _facts(answer: admin.Explanation, now: float) -> Iterator[tuple[str, str]]:
    if answer.resources:
        yield (
            "Needs" if answer.allocation_key and not answer.node_id else "Uses",
            format_resources(exactly(answer.resources, answer.exact_resources)),
        )
    if override := override_text(answer.override):
        yield "Operator", override
    if answer.node_id:
        yield "Node", answer.node_id
        return
    if answer.waiting_since:
        yield "Waited", span(now - answer.waiting_since)
    yield from _causes(answer.causes)
    if answer.place_in_line:
        yield "In line", f"{answer.place_in_line} of {answer.line_length} in its queue"
    basis = f" ({answer.estimate_basis})" if answer.estimate_basis else ""
    if answer.HasField("estimated_start"):
        yield "Start", _moment(answer.estimated_start, now) + basis
    elif basis:
        yield "Start", "unknown" + basis


def _causes(causes: Sequence[admin.Cause]) -> Iterator[tuple[str, str]]:
    for cause in causes:
        yield "Cause", ": ".join(filter(None, [reason_name(cause.reason), cause.message]))
        if cause.shortfall:
            yield "Short of", format_resources(exactly(cause.shortfall, cause.exact_shortfall))
        if cause.remedy:
            yield "Remedy", cause.remedy


def _moment(when: float, now: float) -> str:
    if when <= now:
        return "any moment"
    return (
        f"in about {span(when - now)}, at {datetime.fromtimestamp(when, UTC).astimezone():%Y-%m-%d %H:%M %Z}"
    )


def _labelled(facts: Iterable[tuple[str, str]]) -> Iterator[str]:
    return (f"  {label + ':':<10}{text}" for label, text in facts)
