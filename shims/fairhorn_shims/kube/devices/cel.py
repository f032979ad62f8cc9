"""CEL with Kubernetes' functions. The runtime costs 18 MiB, so only `selectors` imports this, and late.

The runtime has no types of ours, so a quantity or a version travels as bytes that begin with its type.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import re2
from cel_expr_python import cel
from semver import Version

from fairhorn_shims.kube.devices.cel_addresses import TESTS, address, contains_prefix, encoded, prefix
from fairhorn_shims.kube.devices.objects import Attribute, DeviceSpec, qualified
from fairhorn_shims.kubeapi import quantity

_EXTENSIONS = ("bindings", "optional", "strings", "sets", "lists", "two-var-comprehensions")
_QUANTITY, _VERSION = b"quantity ", b"semver "
_QUIET = re2.Options()
_QUIET.log_errors = False


def program(expression: str) -> Callable[[dict[str, Any]], bool]:
    """Both this and what it returns raise ValueError."""
    try:
        compiled = _environment().compile(expression)
    except RuntimeError as error:
        raise ValueError(_cause(error)) from None

    def run(device: dict[str, Any]) -> bool:
        try:
            result = compiled.eval(data={"device": device})
        except RuntimeError as error:
            raise ValueError(_cause(error)) from None
        if result.type() == cel.Type.ERROR:
            raise ValueError(_cause(result.value()))
        if result.type() != cel.Type.BOOL:
            raise ValueError("the result is not a bool")
        return bool(result.value())

    return run


def variable(driver: str, spec: DeviceSpec) -> dict[str, Any]:
    """The value of `device`."""
    attributes: dict[str, dict[str, object]] = {}
    capacity: dict[str, dict[str, object]] = {}
    for key, attribute in spec.attributes.items():
        domain, _, name = qualified(key, driver).partition("/")
        attributes.setdefault(domain, {})[name] = _value(attribute)
    for key, each in spec.capacity.items():
        domain, _, name = qualified(key, driver).partition("/")
        capacity.setdefault(domain, {})[name] = _quantity(each.value)
    shareable = spec.allow_multiple_allocations
    return {
        "driver": driver,
        "attributes": attributes,
        "capacity": capacity,
        "allowMultipleAllocations": shareable,
    }


def _value(attribute: Attribute) -> object:
    if attribute.version is not None:
        return _VERSION + attribute.version.partition("+")[0].encode()
    if attribute.string is not None:
        return attribute.string
    return attribute.flag if attribute.number is None else attribute.number


def _cause(error: object) -> str:
    """Without the status code around it, and the lines that point into the text."""
    return str(re2.sub(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$", "", str(error).partition("\n")[0]))


def _quantity(text: str) -> bytes:
    nanos = -quantity.parse(text[1:]) if text.startswith("-") else quantity.parse(text)
    return _of_nanos(nanos)


def _of_nanos(nanos: int) -> bytes:
    return _QUANTITY + str(nanos).encode()


def _nanos(value: bytes | int) -> int:
    return value * quantity.NANO if isinstance(value, int) else int(_untagged(value, _QUANTITY))


def _is_integer(value: bytes) -> bool:
    units, rest = divmod(_nanos(value), quantity.NANO)
    return not rest and abs(units) <= quantity.INT64_MAX


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("the quantity is not an integer")
    return _nanos(value) // quantity.NANO


def _semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        text = re2.sub(r"(^|\.)0+([0-9])", r"\1\2", text.removeprefix("v"))
    # Build metadata takes no part in comparing.
    return _VERSION + str(Version.parse(text, normalize).replace(build=None)).encode()


def _version(value: bytes) -> Version:
    return Version.parse(_untagged(value, _VERSION))


def _untagged(value: bytes, tag: bytes) -> str:
    if not value.startswith(tag):
        raise ValueError(f"no such overload: a {tag.decode().strip()} is needed")
    return value[len(tag) :].decode()


def _compare(left: bytes, right: bytes) -> int:
    if left.startswith(_VERSION):
        return _version(left).compare(_version(right))
    return _sign(_nanos(left) - _nanos(right))


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)


def _parses(parse: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return test


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    try:
        found = [match.group() for match in re2.finditer(pattern, text, _QUIET)]
    except re2.error:
        raise ValueError(f"{pattern!r} is not a regular expression") from None
    return found if most < 0 else found[:most]


@cache
def _environment() -> cel.Env:
    kind = cel.Type
    text, tagged, number, flag, items = kind.STRING, kind.BYTES, kind.INT, kind.BOOL, kind.LIST
    # By name: the result's type, the body, and the parameters of each overload. A method begins with a dot.
    table: dict[str, tuple[cel.Type, Callable[..., object], list[list[cel.Type]]]] = {
        "quantity": (tagged, _quantity, [[text]]),
        "isQuantity": (flag, _parses(_quantity), [[text]]),
        "sign": (number, lambda value: _sign(_nanos(value)), [[tagged]]),
        ".add": (tagged, lambda a, b: _of_nanos(_nanos(a) + _nanos(b)), [[tagged, tagged], [tagged, number]]),
        ".sub": (tagged, lambda a, b: _of_nanos(_nanos(a) - _nanos(b)), [[tagged, tagged], [tagged, number]]),
        ".isInteger": (flag, _is_integer, [[tagged]]),
        ".asInteger": (number, _as_integer, [[tagged]]),
        ".asApproximateFloat": (kind.DOUBLE, lambda value: _nanos(value) / quantity.NANO, [[tagged]]),
        "semver": (tagged, _semver, [[text], [text, flag]]),
        "isSemver": (flag, _parses(_semver), [[text], [text, flag]]),
        ".major": (number, lambda value: _version(value).major, [[tagged]]),
        ".minor": (number, lambda value: _version(value).minor, [[tagged]]),
        ".patch": (number, lambda value: _version(value).patch, [[tagged]]),
        ".compareTo": (number, _compare, [[tagged, tagged]]),
        ".isGreaterThan": (flag, lambda a, b: _compare(a, b) > 0, [[tagged, tagged]]),
        ".isLessThan": (flag, lambda a, b: _compare(a, b) < 0, [[tagged, tagged]]),
        ".find": (text, lambda whole, pattern: "".join(_find_all(whole, pattern, 1)), [[text, text]]),
        ".findAll": (kind.List(text), _find_all, [[text, text], [text, text, number]]),
        ".isSorted": (flag, lambda values: all(a <= b for a, b in pairwise(values)), [[items]]),
        ".sum": (kind.DYN, lambda values: sum(values), [[items]]),
        ".min": (kind.DYN, lambda values: min(values), [[items]]),
        ".max": (kind.DYN, lambda values: max(values), [[items]]),
        "ip": (tagged, lambda value: encoded(address(value)), [[text]]),
        "isIP": (flag, _parses(address), [[text]]),
        "ip.isCanonical": (flag, lambda value: str(address(value)) == value, [[text]]),
        ".family": (number, lambda value: address(value).version, [[tagged]]),
        **{f".{name}": (flag, test, [[tagged]]) for name, test in TESTS.items()},
        "cidr": (tagged, lambda value: encoded(prefix(value)), [[text]]),
        "isCIDR": (flag, _parses(prefix), [[text]]),
        ".containsIP": (
            flag,
            lambda a, b: address(b) in prefix(a).network,
            [[tagged, tagged], [tagged, text]],
        ),
        ".containsCIDR": (flag, contains_prefix, [[tagged, tagged], [tagged, text]]),
        ".ip": (tagged, lambda value: encoded(prefix(value).ip), [[tagged]]),
        ".masked": (tagged, lambda value: encoded(prefix(value).network), [[tagged]]),
        ".prefixLength": (number, lambda value: prefix(value).network.prefixlen, [[tagged]]),
    }
    overloads: dict[str, list[cel.Overload]] = {}
    for name, (result, body, signatures) in table.items():
        overloads.setdefault(name.lstrip("."), []).extend(
            cel.Overload(f"kubernetes{name}{count}", result, each, is_member=name[0] == ".", impl=body)
            for count, each in enumerate(signatures)
        )
    functions = [cel.FunctionDecl(name, each) for name, each in overloads.items()]
    extensions = ", ".join(f"{{name: {name}}}" for name in _EXTENSIONS)
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(f"extensions: [{extensions}]"),
        variables={"device": kind.Map(text, kind.DYN)},
        functions=functions,
    )
