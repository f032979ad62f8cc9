"""Reads queues.yaml into an immutable `Config`. docs/configuration.md describes the format."""

from fairhorn_scheduler.config.bounds import MAX_BYTES
from fairhorn_scheduler.config.loader import load_config
from fairhorn_scheduler.config.model import (
    Acl,
    Config,
    ConfigError,
    LimitConfig,
    PartitionConfig,
    Period,
    PlacementRule,
    Problem,
    QueueConfig,
    QueueSettings,
    RuleFilter,
    Template,
)
from fairhorn_scheduler.config.names import is_group_name, is_queue_name, is_user_name
from fairhorn_scheduler.config.rules import is_full_path
from fairhorn_scheduler.config.source import config_text

__all__ = [
    "MAX_BYTES",
    "Acl",
    "Config",
    "ConfigError",
    "LimitConfig",
    "PartitionConfig",
    "Period",
    "PlacementRule",
    "Problem",
    "QueueConfig",
    "QueueSettings",
    "RuleFilter",
    "Template",
    "config_text",
    "is_full_path",
    "is_group_name",
    "is_queue_name",
    "is_user_name",
    "load_config",
]
