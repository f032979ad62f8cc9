"""An unallocated claim, as the data that the scheduler picks devices by."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Literal

import msgspec

from fairhorn_contract import devices as contract
from fairhorn_contract.constraints import Alternative, Test
from fairhorn_shims.kube.devices import parts
from fairhorn_shims.kube.devices.catalog import Catalog
from fairhorn_shims.kube.devices.classes import expressions, resource_of
from fairhorn_shims.kube.devices.inventory import PARTLY_KNOWN, TAINTED, UNLISTED
from fairhorn_shims.kube.devices.kinds import Kind, NotSurveyed
from fairhorn_shims.kube.devices.objects import Constraint, DeviceClaim, Exact, Request, qualified
from fairhorn_shims.kube.translate.constraints import toleration
from fairhorn_shims.kube.translate.hold import UNSCHEDULABLE, Held, unsupported

_REMEMBERED_CLAIMS = 4096
_SHOWN_CHARACTERS = 120


@dataclass(frozen=True, slots=True)
class Option:
    """One way to meet a request."""

    name: str  # `gpu`, or `gpu/large` for a subrequest
    written: Exact
    choice: contract.Choice
    # The kinds that its selectors and sizes fit, whether or not they can be given.
    matching: list[Kind]
    # Why devices that the user may have meant are left out.
    note: str


@dataclass(frozen=True, slots=True)
class Demand:
    """What a claim asks for. Positions are those of `claim`."""

    claim: contract.Claim
    options: list[list[Option]]
    nodes: Alternative
    may_be_local: bool
    note: str


class Demands:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._known: dict[bytes, Demand] = {}

    def forget(self) -> None:
        """Call when a class or a kind has changed."""
        self._known.clear()

    def of(self, spec: DeviceClaim) -> Demand:
        """Raises Held, which does not name the claim, or NotSurveyed."""
        if any(each.opaque is None for each in spec.config):
            raise unsupported("an entry of `config`", "one without `opaque`")
        key = msgspec.json.encode((spec.requests, spec.constraints))
        if key not in self._known:
            if len(self._known) >= _REMEMBERED_CLAIMS:
                self.forget()
            self._known[key] = self._translate(spec)
        return self._known[key]

    def _translate(self, spec: DeviceClaim) -> Demand:
        ties = tuple(map(_tie, spec.constraints))
        options = [self._options(request, spec.constraints) for request in spec.requests]
        every = [option for request in options for option in request]
        least = sum(min(_least(option) for option in request) for request in options)
        if least > contract.MAX_CLAIM_DEVICES:
            raise _too_many(f"it asks for {least} devices")
        return Demand(
            contract.Claim(tuple(tuple(option.choice for option in request) for request in options), ties),
            options,
            (Test(PARTLY_KNOWN, "absent"),) if any(option.choice.count == "all" for option in every) else (),
            any(kind.model.traits.local for option in every for kind in option.matching),
            next((option.note for option in every if option.note), ""),
        )

    def _options(self, request: Request, constraints: tuple[Constraint, ...]) -> list[Option]:
        written = list(request.options())
        if not written:
            raise unsupported(f"request {request.name!r}", "with neither `exactly` nor `firstAvailable`")
        options = [
            self._option(name, each, _ties_of(name, constraints))
            for name, each in written
            if each.count <= contract.MAX_CLAIM_DEVICES
        ]
        if not options:
            raise _too_many(f"request {request.name!r} has a count of {written[0][1].count}")
        if not any(option.choice.kinds for option in options):
            why = next((option.note for option in options if option.note), "") or self._pool_fault()
            raise Held(
                f"no device can be given for request {request.name!r}" + (f"; {why}" if why else ""),
                "Compare the request and its class with the ResourceSlices.",
                reason=UNSCHEDULABLE,
            )
        return options

    def _option(self, name: str, written: Exact, ties: tuple[int, ...]) -> Option:
        classes, class_name = self._catalog.classes, written.device_class_name
        if class_name not in classes:
            raise Held(
                f"deviceclass {class_name!r} is not found", "Install its driver.", reason=UNSCHEDULABLE
            )
        if any(each.opaque is None for each in classes[class_name].spec.config):
            raise unsupported(f"an entry of `config` in deviceclass {class_name!r}", "one without `opaque`")
        if written.allocation_mode not in ("ExactCount", "All"):
            raise unsupported(f"allocationMode of request {name!r}", written.allocation_mode)
        if any(each.operator not in ("", "Equal", "Exists") for each in written.tolerations):
            raise unsupported(f"tolerations of request {name!r}", "an unknown operator")
        selectors = [
            *expressions(classes[class_name].spec.selectors, f"deviceclass {class_name!r}"),
            *expressions(written.selectors, f"request {name!r}"),
        ]
        matching, note = self._matching(selectors, written)
        usable = {}
        for kind, wanted in matching.items():
            if why := _unusable(kind, written):
                note = note or f"some matching devices are left out for {why}"
            else:
                usable[kind] = wanted
        count: int | Literal["all"] = "all" if written.allocation_mode == "All" else written.count
        shares = {kind.name: wanted for kind, wanted in usable.items() if kind.model.traits.shareable}
        choice = contract.Choice(
            resource_of(class_name, classes),
            frozenset(kind.name for kind in usable),
            count,
            {} if written.admin_access else shares,
            written.admin_access,
            ties,
            _bars(matching, usable) if count == "all" else frozenset(),
        )
        return Option(name, written, choice, list(matching), note)

    def _matching(self, selectors: list[str], written: Exact) -> tuple[dict[Kind, parts.Amounts], str]:
        """With what it would take of each, and the first failure of a selector."""
        kinds = self._catalog.kinds
        matching: dict[Kind, parts.Amounts] = {}
        failure, all_surveyed = "", True
        for _, kind in sorted(kinds.by_name.items()):
            try:
                expression, verdict = kinds.verdict(selectors, kind)
            except NotSurveyed:  # go on, so that all the surveys that it needs are asked for at once
                all_surveyed = False
                continue
            if isinstance(verdict, str):
                shown = " ".join(expression.split())[:_SHOWN_CHARACTERS]
                failure = failure or f"the selector `{shown}` fails on some devices: {verdict}"
            elif verdict and (wanted := _wanted_of(kind, written)) is not None:
                matching[kind] = wanted
        if not all_surveyed:
            raise NotSurveyed
        return matching, failure

    def _pool_fault(self) -> str:
        if not (faults := self._catalog.faults):
            return ""
        driver, name = min(faults)
        return f"pool {name!r} of driver {driver} {faults[driver, name]}"


def _wanted_of(kind: Kind, written: Exact) -> parts.Amounts | None:
    traits = kind.model.traits
    requests = written.capacity.requests
    amounts = {qualified(name, traits.driver): parts.thousandths(text) for name, text in requests.items()}
    return parts.wanted_of(kind.model.capacity, amounts, shareable=traits.shareable)


def _unusable(kind: Kind, written: Exact) -> str:
    traits = kind.model.traits
    if traits.refused_field:
        return f"{traits.refused_field}, which Fairhorn does not support"
    for taint in traits.taints:
        if not any(toleration(each).tolerates(taint) for each in written.tolerations):
            return f"the taint {taint.key}"
    return ""


def _bars(matching: Iterable[Kind], usable: Container[Kind]) -> frozenset[str]:
    """The marks of a node on which not every matching device can be had."""
    unlisted = (kind for kind in matching if kind not in usable or not kind.model.traits.local)
    tainted = (kind for kind in matching if kind not in usable and kind.model.traits.taints)
    return frozenset(
        [*(UNLISTED + kind.name for kind in unlisted), *(TAINTED + kind.name for kind in tainted)]
    )


def _least(option: Option) -> int:
    return 1 if option.choice.count == "all" else option.choice.count


def _tie(constraint: Constraint) -> contract.Tie:
    if not constraint.match_attribute and not constraint.distinct_attribute:
        raise unsupported("an entry of `constraints`", "with neither matchAttribute nor distinctAttribute")
    return contract.Tie(
        constraint.match_attribute or constraint.distinct_attribute, not constraint.match_attribute
    )


def _ties_of(option: str, constraints: tuple[Constraint, ...]) -> tuple[int, ...]:
    return tuple(number for number, each in enumerate(constraints) if applies(each.requests, option))


def applies(requests: tuple[str, ...], option: str) -> bool:
    """Whether a constraint or a configuration that lists these requests covers `gpu` or `gpu/large`."""
    return not requests or option in requests or option.partition("/")[0] in requests


def _too_many(what: str) -> Held:
    return Held(f"{what}, and a claim can hold {contract.MAX_CLAIM_DEVICES}", "Use several claims.")
