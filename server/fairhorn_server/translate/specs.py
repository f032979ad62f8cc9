"""One AskSpec for all like asks, so that each is read, checked and serialized once."""

from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler import AskSpec, Rejected

from .. import limits
from .values import read_map, read_resource

_CACHE_BYTES = 8 * limits.MIB
_ENTRY_BYTES = 700  # what a small spec takes in memory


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


class SpecCache:
    def __init__(self) -> None:
        self.known: dict[bytes, AskSpec] = {}
        self._bytes = 0

    def read(self, key: str, terms: bytes) -> AskSpec:
        """For serialized terms that are not `known`."""
        try:
            ask = si.Allocation.FromString(terms)
        except DecodeError:
            raise Rejected(f"allocation {key!r} is not a valid si.v1.Allocation") from None
        # Go writes a map in a new order each time.
        ordered = ask.SerializeToString(deterministic=True)
        spec = self.known.get(ordered) or _spec_of(key, ask)
        self._bytes += _ENTRY_BYTES + 3 * len(terms)
        if self._bytes > _CACHE_BYTES:
            self.known.clear()
            self._bytes = 0
        self.known[terms] = self.known[ordered] = spec
        return spec


def _spec_of(key: str, ask: si.Allocation) -> AskSpec:
    if ask.resourcePerAlloc.ByteSize() + len(ask.taskGroupName) > limits.ECHOED_BYTES:
        raise Rejected(
            f"allocation {key!r} has resources and a task group of more than {limits.ECHOED_BYTES} bytes"
        )
    spec = EchoedSpec(
        resources=read_resource(ask.resourcePerAlloc),
        priority=ask.priority,
        tags=read_map(ask.allocationTags),
        task_group=ask.taskGroupName,
        placeholder=ask.placeholder,
        originator=ask.originator,
        preemptible=ask.preemptionPolicy.allowPreemptSelf,
        may_preempt=ask.preemptionPolicy.allowPreemptOther,
    )
    # What is left of the ask is what `serialize_echo` would build, at several times the cost.
    ask.ClearField("allocationTags")
    ask.ClearField("priority")
    ask.preemptionPolicy.SetInParent()
    ask.DiscardUnknownFields()
    object.__setattr__(spec, "echo", ask.SerializeToString(deterministic=True))
    return spec
