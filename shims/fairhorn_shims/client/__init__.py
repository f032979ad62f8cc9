"""A library for shim authors: it keeps the scheduler in step with the shim. See docs/protocol.md."""

from fairhorn_shims.client.client import Client
from fairhorn_shims.client.endpoint import Endpoint
from fairhorn_shims.client.errors import Refused, Replaced, SchedulerError, Unreachable
from fairhorn_shims.client.events import (
    AllocationRejected,
    ApplicationChanged,
    ApplicationOverridden,
    ApplicationRejected,
    Disconnected,
    Event,
    NodeRejected,
    Placed,
    Released,
    ReleaseRequested,
    Reregistered,
    Termination,
)
from fairhorn_shims.client.model import Allocation, Application, Node

__all__ = [
    "Allocation",
    "AllocationRejected",
    "Application",
    "ApplicationChanged",
    "ApplicationOverridden",
    "ApplicationRejected",
    "Client",
    "Disconnected",
    "Endpoint",
    "Event",
    "Node",
    "NodeRejected",
    "Placed",
    "Refused",
    "ReleaseRequested",
    "Released",
    "Replaced",
    "Reregistered",
    "SchedulerError",
    "Termination",
    "Unreachable",
]
