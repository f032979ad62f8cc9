"""One AskSpec for all asks with the same terms, so that each is read, checked and serialized once."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from fairhorn_contract.bounds import MAX_TAG_CHARACTERS, MAX_TAGS, check_tags
from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler import AskSpec, Identity, Rejected, TermTags, term_tags

from .. import limits
from .values import read_map, read_resource

_CACHE_BYTES = 8 * limits.MIB
_ENTRY_BYTES = 700  # what a small spec takes in memory
_NO_TAGS: TermTags = ()


@dataclass(frozen=True, slots=True, eq=False)
class EchoedSpec(AskSpec):
    # Not an argument, so that a copy with other amounts does not inherit it.
    echo: bytes = field(init=False, repr=False, default=b"")


def serialize_echo(spec: AskSpec) -> bytes:
    """The fields of a placement that come from its spec."""
    echo = si.Allocation(
        taskGroupName=spec.task_group, placeholder=spec.placeholder, originator=spec.originator
    )
    echo.preemptionPolicy.allowPreemptSelf = spec.preemptible
    echo.preemptionPolicy.allowPreemptOther = spec.may_preempt
    quantities = echo.resourcePerAlloc.resources
    for name, amount in spec.resources.items():
        quantities[name].value = amount
    return echo.SerializeToString(deterministic=True)


class _SentIdentity(Identity):
    """Keeps the tags as they came, in a third of the memory, and decodes them for whoever asks."""

    __slots__ = ("_serialized",)

    def __init__(self, tags: Mapping[str, str], serialized: bytes) -> None:
        Identity.__init__(self, tags)
        del self._tags
        self._serialized = serialized

    @property
    def tags(self) -> Mapping[str, str]:
        return read_map(si.Allocation.FromString(self._serialized).allocationTags)


class SpecCache:
    def __init__(self) -> None:
        self.known: dict[bytes | tuple[bytes, TermTags], AskSpec] = {}  # by terms, with their tags if any
        self._bytes = 0

    def read(self, key: str, tags: bytes, terms: bytes) -> tuple[AskSpec, Identity | None]:
        """From two serialized Allocations: one that has the tags, and one with neither tags nor names."""
        identity, shared = None, _NO_TAGS
        try:
            if tags and (sent := si.Allocation.FromString(tags).allocationTags):
                if len(sent) > MAX_TAGS or len(tags) > MAX_TAG_CHARACTERS:
                    check_tags(read_map(sent))
                identity, shared = _SentIdentity(sent, tags), term_tags(sent)
            return self.known.get(_key(terms, shared)) or self._add(key, terms, shared), identity
        except DecodeError:
            raise Rejected(f"allocation {key!r} is not a valid si.v1.Allocation") from None
        except ValueError as error:
            raise Rejected(f"allocation {key!r}: {error}") from None

    def _add(self, key: str, terms: bytes, tags: TermTags) -> AskSpec:
        ask = si.Allocation.FromString(terms)
        # Go writes a map in a new order each time.
        ordered = ask.SerializeToString(deterministic=True)
        spec = self.known.get(_key(ordered, tags)) or _spec_of(key, ask, dict(tags))
        self._bytes += _ENTRY_BYTES + 3 * (len(terms) + sum([len(text) for _, text in tags]))
        if self._bytes > _CACHE_BYTES:
            self.known.clear()
            self._bytes = 0
        self.known[_key(terms, tags)] = self.known[_key(ordered, tags)] = spec
        return spec


def _key(terms: bytes, tags: TermTags) -> bytes | tuple[bytes, TermTags]:
    return (terms, tags) if tags else terms


def _spec_of(key: str, ask: si.Allocation, tags: Mapping[str, str]) -> AskSpec:
    if ask.resourcePerAlloc.ByteSize() + len(ask.taskGroupName) > limits.ECHOED_BYTES:
        raise Rejected(
            f"allocation {key!r} has resources and a task group of more than {limits.ECHOED_BYTES} bytes"
        )
    spec = EchoedSpec(
        resources=read_resource(ask.resourcePerAlloc),
        priority=ask.priority,
        tags=tags,
        task_group=ask.taskGroupName,
        placeholder=ask.placeholder,
        originator=ask.originator,
        preemptible=ask.preemptionPolicy.allowPreemptSelf,
        may_preempt=ask.preemptionPolicy.allowPreemptOther,
    )
    # What is left of the ask is what `serialize_echo` would build, at several times the cost.
    ask.ClearField("priority")
    ask.preemptionPolicy.SetInParent()
    ask.DiscardUnknownFields()
    object.__setattr__(spec, "echo", ask.SerializeToString(deterministic=True))
    return spec
