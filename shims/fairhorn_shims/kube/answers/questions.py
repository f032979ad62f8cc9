"""Finds what a name stands for, and gathers the shim's and the scheduler's explanations of it."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import partial

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.kube.answers.names import MaySee
from fairhorn_shims.kube.answers.unscheduled import held_members, outsider
from fairhorn_shims.kube.gangs import AwaitsPlaceholders
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import App
from fairhorn_shims.kube.term import Term
from fairhorn_shims.kube.translate.workloads import workload_of, workloads_of

_MOST_KINDS_OF_POD = 10
_SHORT_KINDS = {
    "deploy": "deployment",
    "ds": "daemonset",
    "lws": "leaderworkerset",
    "rs": "replicaset",
    "sparkapp": "sparkapplication",
    "sts": "statefulset",
    "vcjob": "job",
}


async def explain(term: Term, name: str) -> list[admin.Explanation]:
    """For `namespace/pod`, a pod's UID, an application, an ask's key or `namespace/kind/name`."""
    app, pods = find(term, name)
    if pods:
        return await _explain_pods(term, pods) if name.count("/") == 2 else await _explain_pod(term, pods[0])
    held = held_members(list(app.members.values())) if app else []
    return held + await _ask_scheduler(term, app.id if app else name)


def find(term: Term, name: str) -> tuple[App | None, list[Pod]]:
    """Kubernetes' names go first: anyone can give an application the ID `ml/job/train`."""
    pods = term.context.cluster.pods
    if pod := pods.by_name.get(name) or pods.informer.objects.get(name):
        return None, [pod]
    if name.count("/") == 2 and any(found := find_in(term, *name.split("/"))):
        return found
    return term.mirror.applications.by_id.get(name), []


async def explain_in(term: Term, namespace: str, kind: str, name: str) -> list[admin.Explanation]:
    """Finds nothing outside the namespace. `kind` is `pod`, `app` or a workload's, such as `jobs.batch`."""
    answers = await _explain_named(term, namespace, kind, name)
    # Users choose their applications' IDs, and the scheduler may take one for the name of something else.
    return [each for each in answers if _namespace_of(term, each) == namespace]


def _namespace_of(term: Term, answer: admin.Explanation) -> str:
    app = term.mirror.applications.by_id.get(answer.application_id)
    return answer.pod.partition("/")[0] or (app.spec.namespace if app else "")


async def _explain_named(term: Term, namespace: str, kind: str, name: str) -> list[admin.Explanation]:
    app, pods = find_in(term, namespace, kind, name)
    return await _ask_scheduler(term, app.id) if app and not pods else await _explain_pods(term, pods)


def find_in(term: Term, namespace: str, kind: str, name: str) -> tuple[App | None, list[Pod]]:
    """The application, if one is named as such, and the pods."""
    pods, kind = term.context.cluster.pods.by_name, kind.lower().partition(".")[0]
    if kind in ("po", "pod", "pods"):
        pod = pods.get(f"{namespace}/{name}")
        return None, [pod] if pod else []
    if singular(kind) in ("app", "application", "podgroup"):
        apps = (app for app in term.mirror.applications.by_id.values() if app.spec.namespace == namespace)
        # A PodGroup's application is `dialect:name`, with `~1` and so on once it has been submitted anew.
        group = re.compile(rf"[^:]+:{re.escape(name)}(~\d+)?")
        app = next((a for a in apps if name in (a.id, a.spec.id) or group.fullmatch(a.spec.id)), None)
        return app, [each.pod for each in app.members.values()] if app else []
    wanted = {f"{_SHORT_KINDS.get(kind, kind)}/{name}", f"{kind.removesuffix('s')}/{name}"}
    neighbours = [pod for pod in pods.values() if pod.metadata.namespace == namespace]
    own = {pod.metadata.uid: pod for pod in neighbours if not wanted.isdisjoint(workloads_of(pod))}
    # A SparkApplication controls only its driver, which controls the executors.
    made = (pod for pod in neighbours if (owner := pod.metadata.controller) and owner.uid in own)
    return None, list((own | {pod.metadata.uid: pod for pod in made}).values())


def singular(kind: str) -> str:
    """`podgroup` for `PodGroups.scheduling.volcano.sh`."""
    return kind.lower().partition(".")[0].removesuffix("s")


def for_reader(term: Term, answers: Iterable[admin.Explanation], may_see: MaySee) -> list[admin.Explanation]:
    """Copies, with every sentence rewritten."""
    copies = admin.ExplainResponse(explanations=answers).explanations
    for answer in copies:
        about = term.context.cluster.pods.by_name.get(answer.pod)
        rewrite = partial(term.names.rewrite, may_see=may_see, about=about)
        answer.summary, answer.estimate_basis = rewrite(answer.summary), rewrite(answer.estimate_basis)
        for cause in answer.causes:
            cause.message, cause.remedy = rewrite(cause.message), rewrite(cause.remedy)
    return list(copies)


async def _explain_pods(term: Term, pods: list[Pod]) -> list[admin.Explanation]:
    """One pod answers for all that are like it. Those that wait come first."""
    alike: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: (pod.finished, bool(pod.spec.node_name), _arrival(term, pod))):
        alike[_likeness(term, pod)].append(pod)
    groups = list(alike.values())
    answers: list[admin.Explanation] = []
    for group in groups[:_MOST_KINDS_OF_POD]:
        found = await _explain_pod(term, group[0])
        if found:
            found[0].count = len(group)
        answers += [each for each in found if each not in answers]
    if rest := [pod for group in groups[_MOST_KINDS_OF_POD:] for pod in group]:
        summary = "There are too many kinds of pod to explain at once; ask about one by its name."
        first = rest[0]
        answers.append(
            admin.Explanation(
                pod=first.full_name, workload=workload_of(first), summary=summary, count=len(rest)
            )
        )
    return answers


def _arrival(term: Term, pod: Pod) -> int:
    record = term.mirror.pods.records.get(pod.metadata.uid)
    return record.arrival if record else 0


def _likeness(term: Term, pod: Pod) -> Hashable:
    record = term.mirror.pods.records.get(pod.metadata.uid)
    if record is None:
        return pod.status.phase
    if record.held or record.node or not (ask := record.allocation):
        return record.held and record.held.message, bool(record.node)
    return record.app, ask.priority, ask.task_group, frozenset(ask.resources.items())


async def _explain_pod(term: Term, pod: Pod) -> list[admin.Explanation]:
    record = term.mirror.pods.records.get(pod.metadata.uid)
    if record is None or not record.owned or (record.node and record.rejection) or record.stranded:
        return [outsider(pod, term.context.options.names)]
    if record.held is None:
        return await _ask_scheduler(term, record.uid)
    answers = held_members([record])
    if record.app and isinstance(record.held, AwaitsPlaceholders):
        answers += await _ask_scheduler(term, record.app.id)
    return answers


async def _ask_scheduler(term: Term, name: str) -> list[admin.Explanation]:
    answers = await term.context.client.explain(name)
    for answer in answers:
        if pod := term.context.cluster.pods.informer.objects.get(answer.allocation_key):
            answer.pod, answer.workload = pod.full_name, workload_of(pod)
            term.owned_nodes.revise(answer, pod)
            _note_an_earlier_stage(term, answer)
    return answers


def _note_an_earlier_stage(term: Term, answer: admin.Explanation) -> None:
    """The scheduler cannot know that the application which has the last slot may be waiting for this one."""
    app = term.mirror.applications.by_id.get(answer.application_id)
    cause = next((each for each in answer.causes if each.reason == admin.REASON_APPLICATION_LIMIT), None)
    if app and cause:
        stages = (each for each in term.overrides.with_other_stages([app]) if each is not app)
        if pod := next((r.pod for each in stages for r in each.members.values() if r.node), None):
            cause.remedy += f"; one of them is its own job's {pod.full_name}, which may be waiting for it"
