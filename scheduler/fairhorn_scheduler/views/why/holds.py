"""Why an operator's hold, or a paused queue, keeps an application out of the line."""

from ...model.application import Application
from .answers import Cause, Reason


def hold_causes(app: Application) -> list[Cause]:
    """While one of them stands, nothing else is looked at."""
    causes = []
    if app.override.held:
        remedy = "ask an operator to release it, with `fairhorn release`"
        causes.append(Cause(Reason.HELD, "an operator has put it on hold", remedy, app.id))
    if queue := app.queue.paused_by():
        remedy = "ask an operator to remove fairhorn.paused from that queue, or to move it to another"
        causes.append(Cause(Reason.QUEUE_PAUSED, f"queue {queue.path} is paused", remedy, queue.path))
    return causes
