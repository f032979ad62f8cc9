"""`fairhorn webhook`: sets `schedulerName`, vouches for `user.info`, and refuses invalid queues."""

from .selector import parse_node_selector
from .service import WebhookSettings, run_webhook

__all__ = ["WebhookSettings", "parse_node_selector", "run_webhook"]
