"""The one way Fairhorn talks to a Kubernetes API server. Internal to Fairhorn's own shims."""

from . import configmaps, quantity, resources
from .backoff import Backoff
from .certificate import Certificate
from .client import ApiClient, connect
from .errors import ApiError, CredentialsError, OutcomeUnknown, Refused
from .events import EventRecorder
from .expectations import Expectations
from .health import serve_health, serve_http
from .informer import Informer
from .leader import LeaderElector
from .objects import KubeObject, ObjectMeta, OwnerReference, Struct, parse_time, timestamp
from .resources import Resource
from .status import StatusWriter
from .statusdiff import same_value
from .workqueue import WorkQueue

__all__ = [
    "ApiClient",
    "ApiError",
    "Backoff",
    "Certificate",
    "CredentialsError",
    "EventRecorder",
    "Expectations",
    "Informer",
    "KubeObject",
    "LeaderElector",
    "ObjectMeta",
    "OutcomeUnknown",
    "OwnerReference",
    "Refused",
    "Resource",
    "StatusWriter",
    "Struct",
    "WorkQueue",
    "configmaps",
    "connect",
    "parse_time",
    "quantity",
    "resources",
    "same_value",
    "serve_health",
    "serve_http",
    "timestamp",
]
