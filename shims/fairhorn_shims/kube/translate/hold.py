"""Why the shim keeps a pod from the scheduler."""

# Reasons of the `PodScheduled` condition. Autoscalers look only at pods that have the first.
UNSCHEDULABLE = "Unschedulable"
SKIPPED = "SchedulingSkipped"
ERROR = "SchedulerError"
# With this reason nothing is written: the API server has said why already, or the wait will be brief.
SILENT = ""


class Held(Exception):
    """The pod stays pending. The message, which names the cause, becomes its `PodScheduled` condition.

    It is written again whenever it changes, so it must hold no clock and no counter.
    """

    def __init__(
        self, message: str, remedy: str = "", *, reason: str = SKIPPED, estimated_start: float | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy
        self.reason = reason
        self.estimated_start = estimated_start


def unsupported(field: str, what: str) -> Held:
    return Held(
        f"{field} ({what}) is not supported by Fairhorn",
        "Remove the field, or leave this pod to another scheduler.",
    )
