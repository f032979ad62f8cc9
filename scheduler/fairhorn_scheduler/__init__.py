"""Fairhorn's deterministic core. The names in `__all__` are public.

The others here are the read side, for Fairhorn's own server and command line. Like the modules below, they
may change in any release.
"""

from fairhorn_contract.overrides import Override

from .config import Config, ConfigError, load_config
from .config.app_tags import is_forced as is_forced
from .config.placement import RECOVERY_QUEUE as RECOVERY_QUEUE
from .engine.asks import Submission as Submission
from .engine.recall import PastQuestion as PastQuestion
from .engine.recall import PastUse as PastUse
from .identity import Identity as Identity
from .identity import TermTags as TermTags
from .identity import term_tags as term_tags
from .messages import (
    ApplicationSpec,
    AppState,
    AskSpec,
    Decision,
    Devices,
    Placed,
    Rejected,
    Released,
    StateChanged,
    Termination,
)
from .messages import Charge as Charge
from .record import AllocationReleased as AllocationReleased
from .record import ApplicationAdded as ApplicationAdded
from .record import ApplicationMoved as ApplicationMoved
from .record import ApplicationRejected as ApplicationRejected
from .record import ApplicationRemoved as ApplicationRemoved
from .record import AskAdded as AskAdded
from .record import AskCancelled as AskCancelled
from .record import AskChanged as AskChanged
from .record import Entry as Entry
from .record import Evicted as Evicted
from .record import EvictionRule as EvictionRule
from .record import ForeignAdded as ForeignAdded
from .record import ForeignRemoved as ForeignRemoved
from .record import NodeAdded as NodeAdded
from .record import NodeChanged as NodeChanged
from .record import NodeRemoved as NodeRemoved
from .record import PlaceholderReplaced as PlaceholderReplaced
from .record import QueueAdded as QueueAdded
from .record import QueueChanged as QueueChanged
from .record import QueueRemoved as QueueRemoved
from .record import Recharged as Recharged
from .record import ReleaseConfirmed as ReleaseConfirmed
from .scheduler import Scheduler
from .views.frozen import ApplicationView as ApplicationView
from .views.frozen import AskView as AskView
from .views.frozen import BudgetView as BudgetView
from .views.frozen import DevicesView as DevicesView
from .views.frozen import Fault as Fault
from .views.frozen import NodeView as NodeView
from .views.frozen import PartitionView as PartitionView
from .views.frozen import QueueUsage as QueueUsage
from .views.frozen import QueueView as QueueView
from .views.frozen import UsageKind as UsageKind
from .views.frozen import UsageView as UsageView
from .views.reader import PartitionReader as PartitionReader
from .views.why.answers import Cause as Cause
from .views.why.answers import DryRun as DryRun
from .views.why.answers import Explanation as Explanation
from .views.why.answers import Reason as Reason
from .views.why.answers import WaitingAsks as WaitingAsks

__all__ = [
    "AppState",
    "ApplicationSpec",
    "AskSpec",
    "Config",
    "ConfigError",
    "Decision",
    "Devices",
    "Override",
    "Placed",
    "Rejected",
    "Released",
    "Scheduler",
    "StateChanged",
    "Termination",
    "load_config",
]
