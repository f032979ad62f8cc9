"""How a job stands, judged from its pods and its last status. No I/O."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from fairhorn_shims.kubeapi import parse_time, timestamp

from .frameworks import Framework
from .manifests import REPLICA_TYPE_LABEL
from .objects import Json, Pod
from .spec import Role

Status = Mapping[str, Any]
State = Literal["Created", "Running", "Restarting", "Suspended", "Succeeded", "Failed"]
FINAL = ("Succeeded", "Failed")
_MESSAGES = {
    "Created": "The job was created.",
    "Running": "The job is running.",
    "Restarting": "Pods that failed or were stopped are being replaced.",
    "Suspended": "The job is suspended.",
    "Succeeded": "The job has succeeded.",
}
_DISRUPTED = "Disrupted"
_FIRST_SIGNAL_EXIT_CODE = 128


@dataclass(frozen=True)
class Progress:
    state: State
    status: Json
    """The fields to write."""
    to_replace: tuple[Pod, ...] = ()
    deadline: float | None = None
    """When `activeDeadlineSeconds` runs out, in Unix seconds."""
    news: tuple[str, str] | None = None
    """A reason and a message, if the state is not the stored one."""
    requeues: bool = False
    """It was disrupted, and all its pods must go before any is created again."""


@dataclass
class History:
    """What the pods that exist no longer show: failures that were replaced, and our own deletions."""

    earlier_failures: dict[str, int] = field(default_factory=dict)
    failed: dict[str, set[str]] = field(default_factory=dict)
    dismissed: set[str] = field(default_factory=set)
    disrupted: set[str] = field(default_factory=set)

    def disruptions(self, role: Role, pods: list[Pod]) -> list[Pod]:
        """A pod stays what it was first seen as: disrupted even if it then exits with 0, or failed."""
        self.disrupted.update({pod.metadata.uid for pod in pods if pod.disrupted} - self.failed_in(role))
        return [pod for pod in pods if pod.metadata.uid in self.disrupted]

    def failed_in(self, role: Role) -> set[str]:
        return self.failed.setdefault(role.type, set())

    def count_failures(self, role: Role, pods: list[Pod], stored: Status) -> int:
        """All the failed pods that the role has had. Asking twice counts none twice."""
        failed = self.failed_in(role)
        failed.update(pod.metadata.uid for pod in pods if pod.failed)
        if role.type not in self.earlier_failures:  # the controller has just started
            counted = stored.get("replicaStatuses", {}).get(role.type, {}).get("failed", 0)
            still_here = len(failed) if state_of(stored) == "Restarting" else 0
            self.earlier_failures[role.type] = max(0, counted - still_here)
        return self.earlier_failures[role.type] + len(failed)


def state_of(stored: Status) -> State | None:
    true = {each["type"] for each in stored.get("conditions") or () if each["status"] == "True"}
    order: tuple[State, ...] = ("Succeeded", "Failed", "Suspended", "Restarting", "Running", "Created")
    return next((state for state in order if state in true), None)


def is_being_cleared(stored: Status) -> bool:
    """Whether the job's pods are all to be deleted, so that nothing which becomes of them counts."""
    state = state_of(stored)
    reasons = (each.get("reason") or "" for each in stored.get("conditions") or () if each["type"] == state)
    return state == "Suspended" or (state == "Restarting" and any(r.endswith(_DISRUPTED) for r in reasons))


def started_late(job: Framework, pods: Mapping[str, Pod], turns: Mapping[str, int]) -> list[Pod]:
    """Running pods that started once the job had succeeded. `turns` orders the changes of phase, by uid."""

    def turn(pod: Pod) -> int:
        return turns.get(pod.metadata.uid, 0)

    done = sorted((pod for pod in pods.values() if pod.status.phase == "Succeeded"), key=turn)
    names = [pod.metadata.name for pod in done]
    decisive = bisect_left(range(len(done)), True, key=lambda n: job.has_succeeded(set(names[: n + 1])))
    if decisive == len(done):
        return []
    return [pod for pod in pods.values() if _is_active(pod) and turn(pod) > turn(done[decisive])]


def final(pods: Mapping[str, Pod], stored: Status) -> Json:
    """The status of a job that has ended. Only a failed job's active counts still move, as its pods go."""
    running = [pod for pod in pods.values() if _is_active(pod) and state_of(stored) == "Failed"]
    active = Counter(pod.metadata.labels.get(REPLICA_TYPE_LABEL) for pod in running)
    counts = {t: {**r, "active": active[t.lower()]} for t, r in stored.get("replicaStatuses", {}).items()}
    return {"replicaStatuses": counts, "completionTime": stored.get("completionTime") or timestamp()}


def invalid(stored: Status, kind: str, problem: str) -> Progress:
    return _conclude(kind, stored, {}, "Failed", problem, reason="FailedValidation")


def assess(job: Framework, pods: Mapping[str, Pod], stored: Status, history: History, now: float) -> Progress:
    """For a job that has not ended. `pods` is by name."""
    kind, policy = job.kind.resource.kind, job.spec.policy
    # The pods of a suspension must all be gone before a resumption, or they would count as failures.
    resuming = not policy.suspend and state_of(stored) == "Suspended"
    if state_of(stored) == "Suspended" and (pods or not resuming):
        return _suspended(stored, kind)

    started = (stored.get("startTime") if not resuming else None) or timestamp()
    seconds = policy.active_deadline_seconds
    deadline = None if seconds is None else parse_time(started) + seconds
    overdue = None
    if deadline is not None and now >= deadline:
        overdue = f"The job was active for its activeDeadlineSeconds of {seconds}."
    if not resuming and is_being_cleared(stored):
        status: Json = {"replicaStatuses": _only_failures(stored)}
        if policy.suspend:
            return _suspended(stored, kind)
        if overdue:
            return _conclude(kind, stored, status, "Failed", overdue)
        if pods:
            return Progress("Restarting", status, deadline=deadline, requeues=True)
        result = _conclude(kind, stored, status, "Created", "The job is queued again.", reason="Requeued")
        return replace(result, deadline=deadline)

    current = {
        role.type: [
            pods[n] for n in role.pod_names if n in pods and pods[n].metadata.uid not in history.dismissed
        ]
        for role in job.spec.roles.values()
    }
    disruptions = [
        (role, pod)
        for role in job.spec.roles.values()
        for pod in history.disruptions(role, current[role.type])
    ]
    is_elastic = (policy.scheduling_policy.min_available or job.spec.size) < job.spec.size
    missed = next((pod for role, pod in disruptions if not (is_elastic or job.goes_on_without(role))), None)

    counts: dict[str, dict[str, int]] = {}
    succeeded: set[str] = set()
    failures: list[tuple[Role, Pod]] = []
    restarts = 0
    for role in job.spec.roles.values():
        own = [pod for pod in current[role.type] if pod.metadata.uid not in history.disrupted]
        # Peers crash when they lose a replica that they need, which is no failure of theirs.
        failed = history.count_failures(role, [] if missed else own, stored)
        # A pod that was told to stop has failed, even if it then exits with 0.
        failures += [(role, pod) for pod in own if pod.metadata.uid in history.failed_in(role)]
        own = [pod for pod in own if pod.metadata.uid not in history.failed_in(role)]
        done = [pod.metadata.name for pod in own if pod.status.phase == "Succeeded"]
        succeeded.update(done)
        counts[role.type] = {"active": sum(map(_is_active, own)), "succeeded": len(done), "failed": failed}
        if role.restart_policy in ("Always", "OnFailure"):
            restarts += sum(pod.restarts for pod in own if not pod.finished)

    status = {"replicaStatuses": counts, "startTime": started}
    if job.has_succeeded(succeeded):
        for replicas in counts.values():
            replicas.update(active=0, succeeded=replicas["succeeded"] + replicas["active"])
        return _conclude(kind, stored, status, "Succeeded")
    if policy.suspend:
        return _suspended(stored, kind)
    if missed and not overdue:
        note = f"Pod {missed.metadata.name} was disrupted, so all pods are deleted and the job queues again."
        result = _conclude(kind, stored, status, "Restarting", note, reason=_DISRUPTED)
        return replace(result, deadline=deadline, news=(kind + _DISRUPTED, note), requeues=True)

    problem = next(filter(None, (_fatal(job, role, pod) for role, pod in failures)), None)
    if not problem and policy.backoff_limit is not None:
        replaced = sum(replicas["failed"] for replicas in counts.values())
        if restarts >= max(policy.backoff_limit, 1) or replaced > policy.backoff_limit:
            problem = f"The job has reached its backoffLimit of {policy.backoff_limit}."
    if problem := problem or overdue:
        return _conclude(kind, stored, status, "Failed", problem)

    if resuming:
        result = _conclude(kind, stored, status, "Created", "The job was resumed.", reason="Resumed")
    elif failures or disruptions:
        result = _conclude(kind, stored, status, "Restarting")
    elif counts[job.deciding_role.type]["active"]:
        result = _conclude(kind, stored, status, "Running")
    else:
        result = _conclude(kind, stored, status, state_of(stored) or "Created")
    return replace(result, to_replace=tuple(pod for _, pod in (*failures, *disruptions)), deadline=deadline)


def _suspended(stored: Status, kind: str) -> Progress:
    status = {"replicaStatuses": _only_failures(stored), "startTime": None}
    return _conclude(kind, stored, status, "Suspended")


def _only_failures(stored: Status) -> Json:
    return {t: {"failed": r.get("failed", 0)} for t, r in stored.get("replicaStatuses", {}).items()}


def _conclude(
    kind: str, stored: Status, status: Json, state: State, message: str = "", *, reason: str = ""
) -> Progress:
    """Make `state` the one true condition beside Created."""
    before, reason, message = state_of(stored), kind + (reason or state), message or _MESSAGES[state]
    conditions = []
    if before is None:
        created = {"reason": f"{kind}Created", "message": _MESSAGES["Created"]}
        conditions.append({"type": "Created", "status": "True", **created})
    elif before not in ("Created", state):
        conditions.append({"type": before, "status": "False", "reason": reason, "message": message})
    if state != "Created":
        conditions.append({"type": state, "status": "True", "reason": reason, "message": message})
    if state in FINAL:
        status = {**status, "completionTime": timestamp()}
    news = (reason, message) if before != state else None
    return Progress(state, {**status, "conditions": conditions}, news=news)


def _is_active(pod: Pod) -> bool:
    return pod.status.phase == "Running" and not pod.metadata.deletion_timestamp


def _fatal(job: Framework, role: Role, pod: Pod) -> str | None:
    """Why this failed pod ends the job; None if it is to be replaced."""
    code, deleted = pod.exit_code(job.kind.container), pod.metadata.deletion_timestamp is not None
    transient = deleted or code is None or code >= _FIRST_SIGNAL_EXIT_CODE
    if role.restart_policy == "Never" or (role.restart_policy == "ExitCode" and not transient):
        how = "was deleted" if deleted else "failed" if code is None else f"exited with code {code}"
        return f"Pod {pod.metadata.name} {how}, and its restartPolicy is {role.restart_policy}."
    return None
