"""A resource manager in virtual time, which keeps books of its own and judges every placement by them."""

import heapq
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count
from math import inf

from fairhorn_scheduler import (
    ApplicationSpec,
    AppState,
    AskSpec,
    Placed,
    Released,
    Scheduler,
    Termination,
    load_config,
)
from fairhorn_scheduler.checker import check
from tests.core.cluster import START, config
from tests.insight.asking import explain
from tests.planner.oracle import Limit, Node, Rules, objection

MINUTE, HOUR, DAY = 60, 3600, 86400
FOR_EVER = 3650 * DAY
OPEN_ENDED = {"fairhorn/open-ended": "true"}
PATIENCE = "fairhorn.reservation.patience"


@dataclass(eq=False)
class Work:
    key: str
    app: str  # empty if it is foreign
    queue: str
    user: str
    spec: AskSpec
    rules: Rules
    tied_to: str
    lasts: float  # which the scheduler is not told
    created_at: float
    node: str = ""
    started_at: float = inf
    leaving: Termination | None = None

    @property
    def resources(self):
        return self.spec.resources

    def __repr__(self):
        return self.key


def _limits(queues, above="root"):
    for each in queues:
        path = f"{above}.{each['name']}"
        if most := each.get("resources", {}).get("max"):
            yield Limit(path, most)
        for limit in each.get("limits", ()):
            yield from (Limit(path, limit["maxresources"], user) for user in limit["users"])
        yield from _limits(each.get("queues", ()), path)


def _brief(**values):
    return " ".join(f"{name}={value}" for name, value in values.items() if value)


class World:
    """Commands take effect at once, but nothing is scheduled until `run`."""

    latest = None  # whose log a failed test shows

    def __init__(self, *queues, properties=None, seed=None, **partition):
        World.latest = self
        self.text = config(*queues, root={"properties": properties} if properties else None, **partition)
        self.scheduler = Scheduler(load_config(self.text), START)
        self.limits = list(_limits(queues))
        self.nodes, self.apps, self.work = {}, {}, {}
        self.gangs = {}  # application -> how many start together
        self.starts = []  # the work that the scheduler has placed, in order
        self.evictions = []  # (victim, asker)
        self.timed_out = []
        self.answers = []  # (key, node) of each Placed for work that was reported as placed
        self.upsets = 0  # changes from outside that can spoil a plan
        self.stop_time = lambda work: 0  # from the scheduler's release to the confirmation
        self.on_start, self.on_loss = {}, {}  # by application; each is given the work
        self.at_rest = []  # called whenever the scheduler has no more to do
        self.interrupt_after = None  # gives how many of the shortest slices it gets, if not all that it needs
        self.log = [f"seed {seed}"] * (seed is not None) + [self.text]
        self._ended_apps, self._swaps = set(), Counter()
        self._agenda, self._numbers, self._asked = [], count(), Counter()

    # What there is

    @property
    def now(self):
        return self.scheduler.now

    @property
    def reader(self):
        return self.scheduler.reader.partition("default")

    def placed(self):
        return [(work, work.node) for work in self.work.values() if work.node]

    def waiting(self, app):
        return [work for work in self.work.values() if work.app == app and not work.node]

    def staying(self, app):
        return [work for work in self.work.values() if work.app == app and work.node and not work.leaving]

    def running(self, *apps):
        counts = tuple(len(self.staying(app)) for app in apps)
        return counts if len(apps) > 1 else counts[0]

    def evicted(self):
        return sorted(victim.key for victim, _ in self.evictions)

    def holders(self):
        """The applications that the scheduler says it holds nodes or headroom for."""
        reader = self.reader
        by_key = {app for app in reader.application_ids() if reader.application(app).reserved_keys}
        return by_key.union(*(node.reserved_for for node in reader.nodes()))

    def objection(self, work, placed):
        return objection(self, work, placed.node_id, self.placed())

    def explanation(self, app):
        answers = explain(self.scheduler, app)
        causes = [f"{cause.message} {cause.remedy}" for answer in answers for cause in answer.causes]
        return "\n".join([*(answer.summary for answer in answers), *causes])

    # Commands

    def node(self, node_id, rack="r", zone="z", **capacity):
        node = self.nodes[node_id] = Node(capacity, {"host": node_id, "rack": rack, "zone": zone})
        self.note(f"node {node_id} {_brief(**capacity, rack=rack, zone=zone)}")
        self.do("add_node", node_id, capacity, node.attributes)

    def drain(self, node_id, drained=True):
        self._upset(f"{'drain' if drained else 'undrain'} {node_id}")
        self.nodes[node_id].schedulable = not drained
        self.do("set_schedulable", node_id, not drained)

    def resize_node(self, node_id, **capacity):
        self._upset(f"resize node {node_id} {_brief(**capacity)}")
        self.nodes[node_id].capacity = capacity
        self.do("update_node", node_id, capacity)

    def lose(self, node_id):
        self._upset(f"lose node {node_id}")
        for work in [work for work, at in self.placed() if at == node_id]:
            del self.work[work.key]
            self._tell(self.on_loss, work)
        del self.nodes[node_id]
        self.do("remove_node", node_id)

    def app(self, app, queue="default", user="ann", gang=0, placeholders=None, tags=None):
        """A gang is of `gang` ordinary asks, or of placeholders that add up to `placeholders`."""
        tags = (tags or {}) | ({"fairhorn/gang-min": str(gang)} if gang and not placeholders else {})
        spec = ApplicationSpec(app, f"root.{queue}", user, ("users",), tags, placeholders or {}, 2 * FOR_EVER)
        self.note(f"app {app} {_brief(queue=queue, user=user, gang=gang, placeholders=placeholders)}")
        self.do("add_application", spec)
        self.apps[app] = spec
        if gang:
            self.gangs[app] = gang
        return app

    def ask(self, app, times=1, *, on="", lasts=inf, rules=None, tied_to="", runtime=0, tags=None, **fields):
        """Keywords that AskSpec does not have are resources. With `on`, the work is already running there."""
        if app in self._ended_apps:
            self._ended_apps.remove(app)
            self.do("add_application", self.apps[app])
        rules = rules or Rules()
        options = {name: fields.pop(name) for name in list(fields) if name in AskSpec.__slots__}
        tags = {
            **(tags or {}),
            **({"fairhorn/max-runtime": f"{runtime:.0f}s"} if runtime else {}),
            **({"yunikorn.apache.org/requiredNode": tied_to} if tied_to else {}),
        }
        spec = AskSpec(
            fields, tags=tags | rules.tags(), **{"preemptible": True, "may_preempt": True, **options}
        )
        queue, user = (self.apps[app].queue, self.apps[app].user) if app else ("", "")
        works = [
            Work(self._next_key(app), app, queue, user, spec, rules, tied_to, lasts, self.now)
            for _ in range(times)
        ]
        shown = {name: value for name, value in rules._asdict().items() if name != "over" or rules.avoids}
        details = _brief(**fields, **shown, **tags, on=on, lasts=lasts < inf and round(lasts))
        self.note(f"ask {works} {details} {' '.join(f'{k}={v}' for k, v in options.items())}")
        for work in works:
            self._submit(work, on)
        return works

    def ask_again(self, work):
        """As a controller replaces a pod."""
        fresh = replace(
            work, key=self._next_key(work.app), created_at=self.now, node="", started_at=inf, leaving=None
        )
        self.note(f"ask [{fresh}] like {work}")
        self._submit(fresh, "")
        return fresh

    def foreign(self, node_id, **fields):
        self.upsets += 1
        return self.ask("", on=node_id, tags={"foreign": "default"}, **fields)[0]

    def resend(self, work, on="", tags=None, **resources):
        """The same key again, with another size, another node or more tags."""
        self._upset(f"resend {work} {_brief(**resources, **(tags or {}), on=on)}")
        work.spec = replace(
            work.spec, resources=resources or work.resources, tags=work.spec.tags | (tags or {})
        )
        work.node = on or work.node
        self.do("submit", work.app, work.key, work.spec, work.node)

    def end(self, *works):
        for work in works:
            if self.work.pop(work.key, None):
                self.note(f"end {work}")
                self.do("release", work.app, work.key)

    def confirm(self, *works):
        for work in works:
            if self.work.pop(work.key, None):
                self.note(f"confirm {work}")
                self.do("release", work.app, work.key, work.leaving)
                if work.leaving is Termination.PREEMPTED_BY_SCHEDULER:
                    self._tell(self.on_loss, work)

    def finish(self, app):
        if self.apps.pop(app, None):
            self.note(f"remove app {app}")
            self.work = {key: work for key, work in self.work.items() if work.app != app}
            self.do("remove_application", app)

    def restart(self, rng):
        """A new scheduler is told what there is, in any order that the interface allows."""
        self.run()

        def shuffled(items):
            return rng.sample(list(items), len(items))

        works = shuffled(self.work.values())
        self._upset(f"restart, replaying {works}")
        self.scheduler = Scheduler(load_config(self.text), self.now)
        for node_id, node in shuffled(self.nodes.items()):
            self.do("add_node", node_id, node.capacity, node.attributes, schedulable=node.schedulable)
        for app in shuffled([app for app in self.apps if app not in self._ended_apps]):
            self.do("add_application", self.apps[app])
        for work in works:
            tags = {"creationTime": repr(work.created_at)}
            tags |= {"fairhorn/started-at": repr(work.started_at)} if work.node else {}
            tags |= {"fairhorn/stopping": "true"} if work.leaving else {}
            self.do("submit", work.app, work.key, replace(work.spec, tags=work.spec.tags | tags), work.node)

    def do(self, command, *arguments, **options):
        getattr(self.scheduler, command)("default", *arguments, **options)
        self._observe()

    # Time

    def after(self, seconds, action):
        if seconds < inf:
            heapq.heappush(self._agenda, (self.now + seconds, next(self._numbers), action))

    def run(self, seconds=0, until=lambda: False, least_step=0.001):
        """Returns whether `until` came true."""
        end = self.now + seconds
        while True:
            is_busy = self._schedule()
            if not (self._agenda and self._agenda[0][0] <= self.now):
                if until() or self.now >= end:
                    return bool(until())
                deadline = max(self.scheduler.next_deadline() or inf, self.now + least_step)
                deadline = min(deadline, self.now + 3) if is_busy else deadline
                self.scheduler.advance(min(end, deadline, self._agenda[0][0] if self._agenda else inf))
                self._observe()
            while self._agenda and self._agenda[0][0] <= self.now:
                heapq.heappop(self._agenda)[2]()

    def run_out(self):
        """Until nothing more can happen, or for years. The scheduler's timers are served ever later."""
        span = HOUR
        self.run()  # an interrupted scheduler may have work to do, and no timer yet
        while self.now < START + FOR_EVER and (self._agenda or self.scheduler.next_deadline()):
            self.run(span, least_step=span / 50)
            span *= 3
        self.run()

    def note(self, line):
        self.log.append(f"{self.now - START:9.1f}  {line.strip()}")

    def report(self, head=30, tail=50):
        left_out = len(self.log) - head - tail
        lines = (
            [*self.log[:head], f"... {left_out} lines ...", *self.log[-tail:]] if left_out > 0 else self.log
        )
        state = [f"at {self.now - START:.1f}:"]
        for node_id, node in [*self.nodes.items(), ("", None)]:
            works = [
                f"{work}({_brief(**work.resources, leaving=bool(work.leaving))})"
                for work in self.work.values()
                if work.node == node_id
            ]
            name = f"{node_id} {_brief(**node.capacity, drained=not node.schedulable)}" if node else "waiting"
            state.append(f"  {name}: {' '.join(works)}")
        return "\n".join([*lines, *state])

    def _upset(self, line):
        self.upsets += 1
        self.note(line)

    def _next_key(self, app):
        self._asked[app] += 1
        return f"{app or 'foreign'}-{self._asked[app] - 1}"

    def _submit(self, work, on):
        self.work[work.key] = work
        if on:
            self._begin(work, on)
        self.do("submit", work.app, work.key, work.spec, on)

    def _begin(self, work, node_id):
        work.node, work.started_at = node_id, self.now
        self.after(work.lasts, lambda: work.leaving or self.end(work))

    def _tell(self, hooks, work):
        if work.app in hooks:
            self.after(0, lambda: work.app in self.apps and hooks[work.app](work))

    def _schedule(self):
        """Returns whether the scheduler has more to do."""
        if self.interrupt_after is None:
            self._come_to_rest()
            return False
        for _ in range(self.interrupt_after()):
            more = self.scheduler.schedule(1)
            self._observe()
            if not more:
                break
        return more

    def _come_to_rest(self):
        under_way, seen = {work.app for work, _ in self.placed()}, len(self.starts)
        for _ in range(2000):
            more = self.scheduler.schedule(50)
            self._observe()
            if not more:
                break
        assert not more, "the scheduler does not come to rest"
        check(self.scheduler)
        started = Counter(
            work.app for work in self.starts[seen:] if work.spec.placeholder or not work.spec.task_group
        )
        for app, members in started.items():
            assert app in under_way or members >= self.gangs.get(app, 1), f"the gang {app} started in part"
        for watcher in self.at_rest:
            watcher()

    def _observe(self):
        for decision in self.scheduler.take_decisions():
            if isinstance(decision, Placed):
                self._placed(decision)
            elif isinstance(decision, Released):
                self._released(decision)
            elif decision.state in (AppState.COMPLETED, AppState.FAILED):
                self._ended_apps.add(decision.application_id)

    def _placed(self, placed):
        work, node_id = self.work[placed.key], placed.node_id
        if work.node:
            assert node_id == work.node, f"{work} runs on {work.node} and was placed on {node_id}"
            self.answers.append((work.key, node_id))
            return
        self.note(f"-> placed {work} on {node_id}")
        if self._swaps[work.app, node_id]:
            self._swaps[work.app, node_id] -= 1  # a placeholder's room is its own, even on a node that shrank
        else:
            fault = self.objection(work, placed)
            assert not fault, f"{work} was placed on {node_id}, but {fault}"
        self._begin(work, node_id)
        self.starts.append(work)
        self._tell(self.on_start, work)

    def _released(self, released):
        work, why = self.work.get(released.key), released.termination
        if work is None or work.leaving:
            return
        self.note(f"-> {why.name} {work} on {released.node_id}: {released.message}")
        assert work.node and why is not Termination.STOPPED_BY_RM, f"{work} was dropped unasked"
        work.leaving = why
        if why is Termination.PLACEHOLDER_REPLACED:
            self._swaps[work.app, work.node] += 1
            self.after(0, lambda: self.confirm(work))
            return
        if why is Termination.TIMEOUT:
            self.timed_out.append(work)
        else:
            named = [self.work[word] for word in re.findall(r"[\w-]+", released.message) if word in self.work]
            askers = [each for each in named if each is not work]
            assert askers, "the release does not name the ask that it is for"
            self.evictions.append((work, askers[0]))
        self.after(self.stop_time(work), lambda: self.confirm(work))
