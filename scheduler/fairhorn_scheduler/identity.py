"""An ask's tags in two parts: its terms, which pods nearly always repeat, and its own identity."""

from collections.abc import Mapping
from math import inf

from fairhorn_contract import tags as tag
from fairhorn_contract.constraints import labels_of, without_labels
from fairhorn_contract.topology import parse_rank

# All that model/terms.py reads. Any other tag, known or not, is part of an ask's identity.
_TERMS = frozenset(
    {
        tag.CLAIMS,
        tag.CONSTRAINTS,
        tag.DEVICES,
        tag.EVICT,
        tag.FOREIGN,
        tag.FRACTION,
        tag.GRACE_PERIOD,
        tag.GRANTS,
        tag.MAX_RUNTIME,
        tag.OPEN_ENDED,
        tag.PARTS,
        tag.PREEMPT,
        tag.PREFERENCES,
        tag.REQUIRED_NODE,
        tag.STOPPING,
    }
)
_LATEST = 2**33

TermTags = tuple[tuple[str, str], ...]


def term_tags(tags: Mapping[str, str]) -> TermTags:
    """Equal for asks that can share an AskSpec. Labels are left out of the constraints."""
    found = []
    for name in sorted(_TERMS.intersection(tags)):
        found.append((name, without_labels(tags[name]) if name == tag.CONSTRAINTS else tags[name]))
    return tuple(found)


class Identity:
    """What tells an ask from others with the same terms. Never changed.

    The core needs little of it, so a subclass may keep `tags` in a smaller form.
    """

    __slots__ = ("_labels", "_tags", "created_at", "pod_name", "rank")

    def __init__(self, tags: Mapping[str, str]) -> None:
        """Raises ValueError."""
        self._tags = tags
        self._labels: Mapping[str, str] | None = None
        self.pod_name = tags.get(tag.POD_NAME)
        self.created_at = _moment(tags.get(tag.CREATION_TIME))
        try:
            self.rank = parse_rank(tags[tag.RANK]) if tag.RANK in tags else inf
        except ValueError as error:
            raise ValueError(f"tag {tag.RANK}: {error}") from None

    @property
    def tags(self) -> Mapping[str, str]:
        """All of the ask's, as they were sent."""
        return self._tags

    @property
    def started_at(self) -> float | None:
        return _moment(self.tags.get(tag.STARTED_AT))

    @property
    def labels(self) -> Mapping[str, str]:
        if self._labels is None:
            text = self.tags.get(tag.CONSTRAINTS)
            self._labels = labels_of(text) if text else {}
        return self._labels


def _moment(text: str | None) -> float | None:
    """An unreadable time counts as absent, as in YuniKorn."""
    try:
        return seconds if text and 0 <= (seconds := float(text)) < _LATEST else None
    except ValueError:
        return None


NO_IDENTITY = Identity({})
