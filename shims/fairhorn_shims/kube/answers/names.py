"""Rewrites the scheduler's sentences for a reader: Kubernetes' names, and none that the reader may not see.

Nothing here knows how a sentence is worded. The scheduler can name only what the shim has told it, so each
word is looked up among those names, whole and in parts. A doubtful word is hidden.
"""

import itertools
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import msgspec

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.kube.answers.common_words import COMMON_WORDS
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import App
from fairhorn_shims.kube.translate.nodes import NodeView
from fairhorn_shims.kube.translate.workloads import workload_of

if TYPE_CHECKING:
    from fairhorn_shims.kube.inbound.mirror import Mirror

MaySee = Callable[[str], bool]
"""Whether the reader may see the names in a namespace. It is asked with "" for a name that has no owner."""

HIDDEN = "work in another namespace"

_WORD = re.compile(r"\w(?:[\w./@~:-]*\w)?")
_PIECE = re.compile(r"[^\W_]+")
_UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# An ID that nobody chose: it holds a UID, Spark's random digits or the hash of a workload's UID.
_GENERATED = re.compile(rf"{_UID.pattern}|^spark-[0-9a-f]{{32}}|:[0-9a-f]{{8}}(?![^:~@])")
_REPEATED = re.compile(rf"(?<!\S)({HIDDEN}|[^\s/]+/\S+)(?:(?:,? | and | of (?:application )?)\1(?![\w/-]))+")
# A long name may be cut short in a sentence, and is then known by this many of its first characters.
_HEAD = 48
# An answer that is on its way may still name what has just gone.
_REMEMBERED_SECONDS = 120.0
_MOST_MEMBERS_READ = 200


class Names(Extension):
    def __init__(self, context: Context, mirror: "Mirror") -> None:
        self._pods = context.cluster.pods.informer.objects
        self._by_name = context.cluster.pods.by_name
        self._mirror = mirror
        # The namespaces that use a name, once for each use.
        self._owners: dict[str, list[str]] = {}
        self._heads: dict[str, list[str]] = {}
        self._departed: deque[tuple[float, str, str]] = deque()
        self._applications: dict[App, tuple[str, ...]] = {}
        self._queues: set[str] = set()
        self._resources: set[str] = set()

    def for_pod(self, text: str, pod: Pod) -> str:
        """For its Events and status, which everyone in its namespace can read."""
        return self.rewrite(text, lambda namespace: namespace == pod.metadata.namespace, pod)

    def rewrite(self, text: str, may_see: MaySee, about: Pod | None = None) -> str:
        """The reader can read the pod that it is `about`, so a name that stands in that is no secret."""
        words = _WORD.findall(text)
        named = [pod for word in words if (pod := self._pods.get(word) or self._by_name.get(word))]

        def shown(match: re.Match[str]) -> str:
            word = match[0]
            if app := self._mirror.applications.by_id.get(word):
                if may_see(app.spec.namespace):
                    return _application_name(app, named)
            elif pod := self._pods.get(word):
                return pod.full_name if may_see(pod.metadata.namespace) else HIDDEN
            return word if self._may_show(word, may_see) or (about and _stands_in(about, word)) else HIDDEN

        return _REPEATED.sub(r"\1", _WORD.sub(shown, text))

    def workload(self, application_id: str) -> str:
        """Empty if its user chose the ID."""
        app = self._mirror.applications.by_id.get(application_id)
        name = _application_name(app, []) if app else ""
        return "" if name == application_id else name

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and not old:
            self._learn(new.metadata.name, new.metadata.namespace)
        elif old and not new:
            self._forget_later(old.metadata.name, old.metadata.namespace)

    def application_started(self, app: App) -> None:
        self.application_ended(app)
        self._applications[app] = names = app.id, app.spec.user
        for name in names:
            self._learn(name, app.spec.namespace)

    def application_ended(self, app: App) -> None:
        for name in self._applications.pop(app, ()):
            self._forget_later(name, app.spec.namespace)

    def node_for(self, name: str, view: NodeView) -> NodeView:
        self._resources.update(view.capacity)
        return view

    def watched(self, fresh: bool, response: admin.WatchResponse) -> None:
        if fresh:
            self._queues.clear()
        self._queues.difference_update(queue.path for queue in response.removed_queues)
        self._queues.update(queue.path for queue in response.queues)

    def _may_show(self, word: str, may_see: MaySee) -> bool:
        if _is_common(word) or word in self._mirror.nodes or word in self._queues or word in self._resources:
            return True
        if owners := self._owners.get(word):
            return any(map(may_see, owners))
        namespace, _, name = word.partition("/")
        if namespace in self._owners.get(name, ()):
            return may_see(namespace)
        return all(any(map(may_see, owners)) for owners in self._owners_of_parts(word))

    def _owners_of_parts(self, word: str) -> Iterator[list[str]]:
        """For each name that a word holds, such as the application's in the key of a placeholder."""
        for uid in _UID.findall(word):
            yield [pod.metadata.namespace if (pod := self._pods.get(uid)) else ""]
        for namespace in re.findall(r"(?:^|(?<=[/:@]))([a-z0-9-]+)/", word):
            if namespace in self._mirror.namespaces and not _is_common(namespace):
                yield [namespace]
        for first, last in itertools.combinations_with_replacement(_PIECE.finditer(word), 2):
            part = word[first.start() : last.end()]
            if not _is_common(part) and (owners := self._owners.get(part)):
                yield owners
            if first is last:
                for owner in self._heads.get(word[first.start() :][:_HEAD], ()):
                    yield [owner]

    def _learn(self, name: str, namespace: str) -> None:
        for index, key in self._entries(name):
            index.setdefault(key, []).append(namespace)

    def _forget_later(self, name: str, namespace: str) -> None:
        now = time.monotonic()
        self._departed.append((now + _REMEMBERED_SECONDS, name, namespace))
        while self._departed[0][0] < now:
            _, name, namespace = self._departed.popleft()
            for index, key in self._entries(name):
                index[key].remove(namespace)
                if not index[key]:
                    del index[key]

    def _entries(self, name: str) -> Iterator[tuple[dict[str, list[str]], str]]:
        """An application's ID may be any text, which a sentence may quote with escapes."""
        for word in [name] if _WORD.fullmatch(name) else _WORD.findall(f"{name} {name!r}"):
            yield self._owners, word
            if len(word) > _HEAD:
                yield self._heads, word[:_HEAD]


def _is_common(word: str) -> bool:
    return word.lower() in COMMON_WORDS or (word.isdecimal() and len(word) <= 4)


def _stands_in(pod: Pod, word: str) -> bool:
    """As the name of its PodGroup or claim does, which another namespace may well use too."""
    name = word.removeprefix(f"{pod.metadata.namespace}/")
    return f'"{name}"'.encode() in msgspec.json.encode(pod)


def _application_name(app: App, named_pods: list[Pod]) -> str:
    """Its ID if its user chose that. Else the workload of its pods, or of one that the sentence names."""
    if not (app.spec.catch_all or _GENERATED.search(app.id)):
        return app.id
    if not app.spec.catch_all and (first := app.members.get(app.originator)):
        named_pods = [first.pod]  # Spark's executors belong to their driver
    pods = [pod for pod in named_pods if pod.metadata.uid in app.members][:1]
    pods = pods or [each.pod for each in itertools.islice(app.members.values(), _MOST_MEMBERS_READ + 1)]
    workloads = {workload_of(pod) or pod.metadata.name for pod in pods}
    if len(workloads) == 1 and len(pods) <= _MOST_MEMBERS_READ:
        return f"{app.spec.namespace}/{workloads.pop()}"
    return f"work in namespace {app.spec.namespace}"
