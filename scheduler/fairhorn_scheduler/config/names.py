"""What queues, users and groups may be called."""

import difflib
import re
from collections.abc import Collection

from fairhorn_contract.text import LONGEST_SHOWN

ROOT = "root"
RECOVERY_NAME = "@recovery@"
WILDCARD = "*"

QUEUE_NAME_RULE = "use 1 to 64 letters, digits and _ : # / @ -"
USER_NAME_RULE = "start with a letter or _, then use letters, digits and : # / _ . @ -"
GROUP_NAME_RULE = "start with a letter or _, then use letters, digits and : _ . -"

_QUEUE = re.compile(r"[A-Za-z0-9_:#/@-]{1,64}")
_USER = re.compile(r"[A-Za-z_][A-Za-z0-9:#/_.@-]*\$?")
_GROUP = re.compile(r"[A-Za-z_][A-Za-z0-9:_.-]*")


def is_queue_name(text: str) -> bool:
    """Whether `text` can be one element of a queue's path."""
    return _QUEUE.fullmatch(text) is not None


def is_user_name(text: str) -> bool:
    return _USER.fullmatch(text) is not None


def is_group_name(text: str) -> bool:
    return _GROUP.fullmatch(text) is not None


def closest(text: str, choices: Collection[str]) -> str | None:
    """The choice that `text` is probably a misspelling of."""
    matches = difflib.get_close_matches(text[:LONGEST_SHOWN].lower(), choices, n=1, cutoff=0.75)
    return matches[0] if matches else None
