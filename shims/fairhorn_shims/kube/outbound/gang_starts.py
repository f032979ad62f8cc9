"""A gang from its first placement to its first bind, while it can still be called off as a whole.

The scheduler places a gang at one moment, but the news of a large one arrives in parts.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from fairhorn_contract.tags import GANG_MIN
from fairhorn_shims.kube.records import App, PodRecord

# With no more news for this long, the scheduler has taken fewer members to be enough.
_SILENCE_SECONDS = 3.0


@dataclass(slots=True, eq=False)
class _Start:
    app: App
    members: set[PodRecord] = field(default_factory=set)
    # What to call once the whole gang is placed. None from then on.
    deferred: list[Callable[[], None]] | None = field(default_factory=list)
    silence: asyncio.TimerHandle | None = None

    def proceed(self) -> None:
        deferred, self.deferred = self.deferred, None
        if self.silence:
            self.silence.cancel()
        for call in deferred or ():
            call()


class GangStarts:
    def __init__(self, lost_member: Callable[[App], None]) -> None:
        self._lost_member = lost_member
        self._by_app: dict[App, _Start] = {}
        self._by_member: dict[PodRecord, _Start] = {}

    def placed(self, record: PodRecord, then: Callable[[], None]) -> None:
        """Calls `then` once the pod's gang is placed: at once, if it has none or one that runs."""
        start = self._start_of(record)
        if start:
            start.members.add(record)
            self._by_member[record] = start
        if start is None or start.deferred is None:
            then()
            return
        start.deferred.append(then)
        if len(start.members) >= int(start.app.spec.tags.get(GANG_MIN, 0)):
            start.proceed()
            return
        if start.silence:
            start.silence.cancel()
        start.silence = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, start.proceed)

    def binding(self, record: PodRecord) -> None:
        """A request to bind the pod is about to be sent."""
        if start := self._by_member.get(record):
            del self._by_app[start.app]
            for member in start.members:
                del self._by_member[member]

    def reconciled(self, record: PodRecord) -> None:
        if record.placement is None and (start := self._by_member.pop(record, None)):
            start.members.remove(record)
            if not start.members:
                del self._by_app[start.app]
            self._lost_member(start.app)
            start.proceed()

    def _start_of(self, record: PodRecord) -> _Start | None:
        app = record.app
        if app is None or GANG_MIN not in app.spec.tags:
            return None
        if app not in self._by_app and not any(
            each.node for each in app.members.values() if each is not record
        ):
            self._by_app[app] = _Start(app)
        return self._by_app.get(app)
