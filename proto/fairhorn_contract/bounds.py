"""The sizes past which an item is refused. They are far above what real clusters bring."""

from collections.abc import Mapping

MAX_NAME_CHARACTERS = 1024
MAX_RESOURCE_TYPES = 256
MAX_PARTITION_RESOURCE_TYPES = 4096
MAX_TAGS = 1024
MAX_TAG_CHARACTERS = 512 * 1024
MAX_NODES = 500_000
MAX_APPLICATIONS = 500_000
MAX_ASKS = 2_000_000


def name_fault(kind: str, name: str) -> str:
    if not name:
        return f"{kind} has no ID"
    return f"{kind} {name[:64]!r}... has an ID of over {MAX_NAME_CHARACTERS} characters"


def check_resources(resources: Mapping[str, int]) -> None:
    if len(resources) > MAX_RESOURCE_TYPES:
        raise ValueError(f"it has {len(resources)} resource types, and the limit is {MAX_RESOURCE_TYPES}")
    for name, amount in sorted(resources.items()):
        if not 0 < len(name) <= MAX_NAME_CHARACTERS:
            raise ValueError(f"a resource's name must have 1 to {MAX_NAME_CHARACTERS} characters")
        if amount < 0:
            raise ValueError(f"resource {name!r} is negative ({amount})")
        if amount >= 2**63:
            raise ValueError(f"resource {name!r} does not fit 64 bits")


def check_tags(tags: Mapping[str, str], word: str = "tags") -> None:
    if len(tags) > MAX_TAGS:
        raise ValueError(f"it has {len(tags)} {word}, and the limit is {MAX_TAGS}")
    size = sum(map(len, tags)) + sum(map(len, tags.values()))
    if size > MAX_TAG_CHARACTERS:
        raise ValueError(f"its {word} have {size} characters, and the limit is {MAX_TAG_CHARACTERS}")
