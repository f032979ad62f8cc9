"""Kubernetes' IP and CIDR functions for CEL, which selectors of network cards use.

A value travels as the bytes of its canonical text, so `==` and `string()` need no help.
"""

import ipaddress
from collections.abc import Callable
from typing import TypeAlias

_Address: TypeAlias = ipaddress.IPv4Address | ipaddress.IPv6Address
_Prefix: TypeAlias = ipaddress.IPv4Interface | ipaddress.IPv6Interface

_BROADCAST = ipaddress.ip_address("255.255.255.255")


def address(value: str | bytes) -> _Address:
    text = _text(value)
    found = ipaddress.ip_address(text)
    if isinstance(found, ipaddress.IPv6Address) and (found.scope_id or found.ipv4_mapped):
        raise ValueError(f"{text!r} has a zone, or is an IPv4 address written as IPv6")
    return found


def prefix(value: str | bytes) -> _Prefix:
    text = _text(value)
    host, _, length = text.partition("/")
    if not length.isdecimal() or length != str(int(length)):
        raise ValueError(f"{text!r} does not end in a prefix length")
    return ipaddress.ip_interface(f"{address(host)}/{length}")


def encoded(value: object) -> bytes:
    return str(value).encode()


def contains_prefix(outer: bytes, inner: str | bytes) -> bool:
    wide, narrow = prefix(outer).network, prefix(inner).network
    return narrow.network_address in wide and narrow.prefixlen >= wide.prefixlen


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode()


def _is_global_unicast(ip: _Address) -> bool:
    """As Go has it: private addresses are too."""
    return not (
        ip.is_unspecified or ip.is_loopback or ip.is_multicast or ip.is_link_local or ip == _BROADCAST
    )


def _is_link_local_multicast(ip: _Address) -> bool:
    octets = ip.packed
    return octets[:3] == b"\xe0\0\0" if ip.version == 4 else ip.is_multicast and octets[1] & 0xF == 2


TESTS: dict[str, Callable[[bytes], bool]] = {
    "isUnspecified": lambda value: address(value).is_unspecified,
    "isLoopback": lambda value: address(value).is_loopback,
    "isLinkLocalUnicast": lambda value: address(value).is_link_local,
    "isLinkLocalMulticast": lambda value: _is_link_local_multicast(address(value)),
    "isGlobalUnicast": lambda value: _is_global_unicast(address(value)),
}
"""An address's methods that take no argument and give a bool."""
