"""The state dump and the stack traces."""

import asyncio
import logging
import sys
import traceback
from collections.abc import Iterator
from itertools import chain

from ...driver import clock
from ..encoding import Fields, Lazy, nanoseconds, present
from ..records.recorder import Recorder
from ..scope import Scope
from . import applications, configuration, nodes, partitions, queues


def state_dump(started_at: float, recorder: Recorder, scope: Scope, streams: list[Fields]) -> Fields:
    found = [(recorder.journals[rm.id], partition) for rm, partition in scope.partitions()]
    dump = Lazy(timestamp=nanoseconds(clock.now()))
    if found:
        dump.update(
            partitions=(partitions.summary(journal.rm, each) for journal, each in found),
            clusterInfo=(partitions.cluster(started_at, journal.rm, each) for journal, each in found),
            queues=(queues.tree(each) for _, each in found),
            nodes=(
                Lazy(
                    partitionName=each.name,
                    **present(nodesInfo=each.size().nodes and nodes.node_list(journal, each)),
                )
                for journal, each in found
            ),
            placementRules=(
                {"partition": each.name, "rules": partitions.placement_rules(each)} for _, each in found
            ),
        )
    if any(each.summary().applications for _, each in found):
        dump["applications"] = chain.from_iterable(
            chain(
                applications.listed(journal, each, each.application_ids()),
                applications.ended(journal, each.ended_applications()),
            )
            for journal, each in found
        )
    if len(scope.managers) == 1:
        rm = scope.managers[0]
        dump["config"] = configuration.as_json(rm.scheduler.config, rm.extra_config)
    level = logging.getLevelName(logging.getLogger("fairhorn_server").getEffectiveLevel())
    dump.update(
        present(
            appHistory=partitions.application_history(recorder, scope),
            containerHistory=partitions.container_history(recorder, scope),
            logLevel=level.lower().replace("warning", "warn"),
            rmDiagnostics={
                rm.id: {"paused": rm.paused}
                | {
                    kind.value: {"streams": len(outlet.streams), "unreadBytes": outlet.backlog}
                    for kind, outlet in rm.outlets.items()
                }
                for rm in scope.managers
            },
            eventStreams=streams,
        )
    )
    return dump


def stacks() -> Iterator[bytes]:
    """Lines of code only: a task's description could hold values."""
    for thread, frame in sys._current_frames().items():
        yield f"thread {thread}\n{''.join(traceback.format_stack(frame))}\n".encode()
    for task in sorted(asyncio.all_tasks(), key=asyncio.Task.get_name):
        frames = traceback.StackSummary.extract((frame, frame.f_lineno) for frame in task.get_stack())
        yield f"task {task.get_name()}\n{''.join(frames.format())}\n".encode()
