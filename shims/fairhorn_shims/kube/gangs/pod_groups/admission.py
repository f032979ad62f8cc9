"""A PodGroup's `minResources`: the room that the scheduler admits it for, and then holds for it."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from fairhorn_contract.tags import (
    ADMITTED,
    APPLICATION_CREATION_TIME,
    APPLICATION_PRIORITY,
    GANG_MIN,
    MIN_RESOURCES,
    PREEMPT,
    TRUE,
)
from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroup, Stage, Standing
from fairhorn_shims.kube.objects import Pod, Quantities
from fairhorn_shims.kube.outbound.waiting import MORE_NODES_WOULD_HELP, NOTHING_TO_SAY
from fairhorn_shims.kube.translate.applications import ApplicationSpec
from fairhorn_shims.kube.translate.resources import Resources, capped, effective_request, scheduler_units
from fairhorn_shims.kubeapi import parse_time

HOLD_SECONDS = 900.0
# An autoscaler adds nodes only for pods, so a group that has lacked nodes this long may make its pods.
_NODES_SECONDS = 10.0
_FIRST_LOOK_SECONDS = 1.0
_LONGEST_LOOK_SECONDS = 60.0


class Admission:
    """The group's first admission, which its status shows. A later run is admitted like any application."""

    def __init__(self, group: PodGroup, standing: Standing, fraction_of_second: str) -> None:
        self.standing = standing
        created = group.metadata.creation_timestamp
        self._created = f"{int(parse_time(created))}{fraction_of_second}" if created else ""
        self._seen_at = self._next_look = time.monotonic()
        # Whose limits it was admitted under. After a restart that is not known.
        self._admitted_as: tuple[str, ...] | None = None

    @property
    def seconds_held(self) -> float:
        """How much longer room is held for pods that have yet to start."""
        return self.standing.since + HOLD_SECONDS - time.time() if self.standing.stage is Stage.HELD else 0.0

    @property
    def seconds_to_next_look(self) -> float:
        return self._next_look - time.monotonic()

    def admit(self, spec: ApplicationSpec) -> None:
        if self.standing.stage is Stage.IN_LINE:
            self.standing = Standing(Stage.HELD, since=time.time(), may_make_pods=True)
        self._admitted_as = _submitter(spec)

    def revoke(self) -> None:
        """It has given its room up, or its pods are under other limits than it was admitted under."""
        if self.standing.stage is Stage.HELD:
            self.standing = Standing(may_make_pods=True)

    def end(self) -> None:
        self.standing = Standing(Stage.OVER, may_make_pods=True)

    def let_make_pods(self) -> None:
        self.standing = replace(self.standing, may_make_pods=True)

    def explained(self, causes: Sequence[admin.Cause]) -> None:
        """Take the scheduler's word on why the group is still in line."""
        now = time.monotonic()
        waited = now - self._seen_at
        causes = [cause for cause in causes if cause.reason not in NOTHING_TO_SAY]
        pause = min(max(waited, _FIRST_LOOK_SECONDS), _LONGEST_LOOK_SECONDS)
        if causes:
            self.standing = replace(self.standing, obstacle="; ".join(cause.message for cause in causes))
        if causes and all(cause.reason in MORE_NODES_WOULD_HELP for cause in causes):
            pause = _NODES_SECONDS - waited
            if pause <= 0:
                self.let_make_pods()
        self._next_look = now + pause

    def apply_to(
        self, spec: ApplicationSpec, total: Resources, running_since: float | None
    ) -> ApplicationSpec:
        """Ask for `total`, if any. Neither a restart nor a new application makes a hold last longer."""
        tags, stage, seconds = dict(spec.tags), self.standing.stage, HOLD_SECONDS
        if stage is not Stage.OVER and self._created:
            tags[APPLICATION_CREATION_TIME] = self._created
        if running_since is not None:
            seconds += min(running_since - time.time(), 0.0)
            is_admitted = True
        elif is_admitted := self.seconds_held > 0 and self._admitted_as in (None, _submitter(spec)):
            seconds = self.seconds_held
        if not total or seconds <= 0:
            return replace(spec, tags=tags)
        tags[MIN_RESOURCES] = encoded(total)
        if is_admitted:
            tags[ADMITTED] = TRUE
        return replace(spec, tags=tags, placeholder_timeout=max(seconds, 1.0))


def serves(present: ApplicationSpec, wanted: ApplicationSpec, *, admitted: bool) -> bool:
    """Once an application is admitted, its total and its place in line no longer matter."""
    tags = (GANG_MIN,) if admitted else (GANG_MIN, MIN_RESOURCES, APPLICATION_PRIORITY, PREEMPT)
    is_alike = all(present.tags.get(tag) == wanted.tags.get(tag) for tag in tags)
    return is_alike and _submitter(present) == _submitter(wanted)


def _submitter(spec: ApplicationSpec) -> tuple[str, ...]:
    """All that decides which limits an application is under."""
    return spec.queue, spec.user, *spec.groups


def total_of(written: Quantities) -> Resources:
    """Volcano's controllers write it as a ResourceQuota's usage: `cpu`, `requests.cpu`, `limits.cpu`..."""
    requests = {
        name.removeprefix("requests."): amount
        for name, amount in written.items()
        if not name.startswith(("limits.", "count/"))
    }
    return capped(scheduler_units(requests))


def is_covered(total: Resources, pods: Sequence[Pod], minimum: int) -> bool:
    """Whether any `minimum` of the pods add up to the total, so that their gang needs no more held for it."""
    if len(pods) < minimum:
        return False
    requests = [Counter(effective_request(pod)) for pod in pods]
    return all(sum(sorted(each[name] for each in requests)[:minimum]) >= total[name] for name in total)


def encoded(total: Resources) -> str:
    return msgspec.json.encode(total, order="sorted").decode() if total else ""
