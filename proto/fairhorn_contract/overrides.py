"""The `fairhorn/override` format: what an operator has decided about one application."""

from typing import Annotated

import msgspec

from fairhorn_contract.tags import OVERRIDE

ANNOUNCEMENT = f"{OVERRIDE}="
"""Begins the message of the `UpdatedApplication` that gives the resource manager a new value to keep."""


class Override(msgspec.Struct, frozen=True, omit_defaults=True):
    held: bool = False
    priority: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] | None = None  # in place of each ask's own
    queue: str = ""  # in place of the rules' choice

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


NO_OVERRIDE = Override()


def parse_override(text: str) -> Override:
    """Raises ValueError."""
    try:
        return msgspec.json.decode(text, type=Override)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
