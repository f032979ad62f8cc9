"""Queue properties: what they mean and how they pass from parent to child."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from math import inf
from typing import Any

from fairhorn_contract.bounds import MAX_RESOURCE_TYPES
from fairhorn_contract.text import quote
from fairhorn_contract.units import VCORE, format_hours, is_in_bytes, parse_duration, parse_hours
from fairhorn_scheduler.config.bounds import MAX_PROPERTIES
from fairhorn_scheduler.config.model import QueueSettings, Template
from fairhorn_scheduler.config.names import closest
from fairhorn_scheduler.config.section import BOOLEANS, Section

_PREEMPTION_POLICY = "preemption.policy"
_WEIGHT = "fairhorn.weight"
_PAUSED = "fairhorn.paused"
_BUDGET, _BUDGET_PERIOD, _HALF_LIFE = "fairhorn.budget", "fairhorn.budget.period", "fairhorn.share.halflife"
_LEAST_LIKELY_BYTE_SECONDS = 100 * 2**20 * 3600
_BACKOFF = ("application.unschedasks.backoff", "application.unschedasks.backoff.delay")
# A child shows these values in place of its parent's.
_RESET_IN_CHILD = {"priority.policy": "default", "priority.offset": "0", _PREEMPTION_POLICY: "default"}
_REACH_DYNAMIC_QUEUES = (
    "preemption.delay",
    "fairhorn.preemption.within",
    "fairhorn.reservation.patience",
    "fairhorn.runtime.default",
    "fairhorn.runtime.max",
    _BUDGET_PERIOD,
    _HALF_LIFE,
)


def _choice(meanings: Mapping[str, object], *, any_case: bool = True) -> Callable[[str], object]:
    def parse(text: str) -> object:
        key = text.lower() if any_case else text
        if key not in meanings:
            raise ValueError(f"{quote(text)} is not one of {', '.join(meanings)}")
        return meanings[key]

    return parse


def _offset(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,20}", text) or not -(2**31) <= int(text) < 2**31:
        raise ValueError(f"{quote(text)} is not a 32-bit integer")
    return int(text)


def _delay(text: str) -> float:
    seconds = parse_duration(text)
    if seconds <= 0:
        raise ValueError(f"{quote(text)} is not a positive duration")
    return seconds


def _is_off(text: str) -> bool:
    """Helm and other tools that rewrite YAML turn `off` into `false`."""
    return BOOLEANS.get(text.lower()) is False


def _delay_or_off(off: float) -> Callable[[str], float]:
    return lambda text: off if _is_off(text) else _delay(text)


def _weight(text: str) -> Fraction:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{0,9})?|\.[0-9]{1,9}", text) or not Fraction(text):
        raise ValueError(f"{quote(text)} is not a positive number below a billion, such as 2 or 0.5")
    return Fraction(text)


def _budget(text: str) -> dict[str, int]:
    budget: dict[str, int] = {}
    for part in () if _is_off(text) else filter(str.strip, text.split(",")):
        name, equals, hours = map(str.strip, part.partition("="))
        if not (equals and re.fullmatch(r"[^\s=]+", name)):
            raise ValueError(f"{quote(text)} is not a list such as nvidia.com/gpu=5000h, vcore=80000h")
        name = VCORE if name == "cpu" else name
        if name in budget:
            raise ValueError(f"{quote(name)} is there twice")
        if len(budget) == MAX_RESOURCE_TYPES:
            raise ValueError(f"it names too many resources: the limit is {MAX_RESOURCE_TYPES}")
        budget[name] = parse_hours(name, hours)
    return budget


# Each property's field in QueueSettings, and its parser.
_PROPERTIES: Mapping[str, tuple[str, Callable[[str], Any]]] = {
    "application.sort.policy": (
        "sort_policy",
        _choice({"fifo": "fifo", "fair": "fair", "stateaware": "fifo"}, any_case=False),
    ),
    "application.sort.priority": ("priority_first", _choice({"enabled": True, "disabled": False})),
    "priority.policy": ("priority_fence", _choice({"default": False, "fence": True})),
    "priority.offset": ("priority_offset", _offset),
    _PREEMPTION_POLICY: (
        "preemption_policy",
        _choice({name: name for name in ("default", "fence", "disabled")}),
    ),
    "preemption.delay": ("preemption_delay", _delay),
    "quota.preemption.delay": ("quota_preemption_delay", _delay),
    "fairhorn.preemption.within": ("preempt_within", _choice({"none": False, "priority": True})),
    _WEIGHT: ("weight", _weight),
    _PAUSED: ("paused", _choice(BOOLEANS)),
    "fairhorn.reservation.patience": ("patience", _delay_or_off(0.0)),
    "fairhorn.runtime.default": ("default_runtime", _delay_or_off(inf)),
    "fairhorn.runtime.max": ("max_runtime", _delay_or_off(inf)),
    _BUDGET: ("budget", _budget),
    _BUDGET_PERIOD: ("budget_period", _choice({name: name for name in ("day", "week", "month")})),
    _HALF_LIFE: ("half_life", _delay_or_off(0.0)),
}


def read_properties(section: Section) -> dict[str, str]:
    """A `properties` map, kept as written. What will have no effect, or not the one meant, gets a warning."""
    properties = {key: section.text(key) for key in section}
    require_few_properties(section, properties)
    for key, text in properties.items():
        if key in _PROPERTIES:
            try:
                meaning = _PROPERTIES[key][1](text)
            except ValueError as error:
                section.warn(f"{key}: {error}; the default applies", key)
            else:
                if key == _BUDGET:
                    _warn_of_bare_bytes(section, meaning)
        elif key in _BACKOFF:
            section.warn(f"{key} is not needed: asks that cannot be placed are parked, not retried", key)
        elif not section.report.has_enough_warnings:  # looking for a likeness is slow
            meant = closest(key, _PROPERTIES)
            hint = f"; did you mean {meant!r}?" if meant else ""
            section.warn(f"unknown property {quote(key)} has no effect{hint}", key)
    return properties


def _warn_of_bare_bytes(section: Section, budget: Mapping[str, int]) -> None:
    for name, amount in budget.items():
        if is_in_bytes(name) and 0 < amount < _LEAST_LIKELY_BYTE_SECONDS:
            section.warn(
                f"{_BUDGET}: {quote(name)} is counted in bytes, so {format_hours(name, amount)} is next to "
                "nothing; 100 GiB for an hour is 100Gih",
                _BUDGET,
            )


def require_few_properties(section: Section, properties: Mapping[str, str]) -> None:
    if len(properties) > MAX_PROPERTIES:
        section.report.stop(
            section.line,
            f"{section.where}: too many properties, inherited ones included: the limit is {MAX_PROPERTIES}",
        )


def configured_settings(parent: QueueSettings, own: Mapping[str, str]) -> QueueSettings:
    """The settings of a queue in the file: its own properties over those it inherits."""
    inherited = {key: _RESET_IN_CHILD.get(key, text) for key, text in parent.properties.items()}
    inherited.pop(_WEIGHT, None)
    inherited.pop(_PAUSED, None)  # it binds all below from where it is set
    inherited.pop(_BUDGET, None)  # it covers them already
    return _settings({**inherited, **_protection(parent), **own})


def dynamic_settings(parent: QueueSettings, template: Template | None) -> QueueSettings:
    """The settings of a queue that a rule creates. Pass no template for one that is itself a parent."""
    inherited = {key: parent.properties[key] for key in _REACH_DYNAMIC_QUEUES if key in parent.properties}
    return _settings({**inherited, **_protection(parent), **(template.properties if template else {})})


def with_accounting_of(fresh: QueueSettings, settings: QueueSettings) -> QueueSettings:
    """A dynamic queue keeps its settings through a reload, but not these: one that is held never empties."""
    keys = (_BUDGET, _BUDGET_PERIOD, _HALF_LIFE)
    properties = {key: text for key, text in settings.properties.items() if key not in keys}
    return _settings(properties | {key: fresh.properties[key] for key in keys if key in fresh.properties})


def _protection(parent: QueueSettings) -> dict[str, str]:
    return {_PREEMPTION_POLICY: "disabled"} if parent.preemption_policy == "disabled" else {}


def _settings(properties: Mapping[str, str]) -> QueueSettings:
    meanings = {}
    for key, (field, parse) in _PROPERTIES.items():
        if key in properties:
            with suppress(ValueError):  # read_properties has warned of it
                meanings[field] = parse(properties[key])
    return QueueSettings(properties=properties, **meanings)
