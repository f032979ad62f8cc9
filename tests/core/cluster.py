"""Drives the core in virtual time as a resource manager would, and recounts the books after every command."""

import json
from collections import Counter

from fairhorn_scheduler import (
    ApplicationSpec,
    AskSpec,
    Placed,
    Released,
    Scheduler,
    Termination,
    load_config,
)
from fairhorn_scheduler.checker import check

START = 1_000_000.0


def queue(name, *children, max=None, guaranteed=None, properties=None, **fields):
    """A queue for `config`. Amounts are as in queues.yaml."""
    resources = {kind: amounts for kind, amounts in (("max", max), ("guaranteed", guaranteed)) if amounts}
    optional = {"queues": list(children), "resources": resources, "properties": properties}
    return {"name": name, **{key: value for key, value in optional.items() if value}, **fields}


def config(*queues, root=None, **partition):
    """The text of a one-partition configuration that admits everyone."""
    top = queue("root", *(queues or [queue("default")]), **{"submitacl": "*", **(root or {})})
    return json.dumps({"partitions": [{"name": "default", "queues": [top], **partition}]})


def constraints(**fields):
    return {"fairhorn/constraints": json.dumps({"version": 1, **fields})}


def having(key, *values):
    """A match for one attribute or label."""
    return [[{"key": key, "op": "in", "values": list(values)}]]


class Cluster:
    def __init__(self, text=None, partition="default"):
        self.scheduler = Scheduler(load_config(config() if text is None else text), START)
        self.partition = partition
        self.confirming = True
        self.placed = {}  # key -> Placed; a release that the scheduler asked for removes it at once
        self.unconfirmed = []
        self.decisions = []
        self.states = {}
        self._asked = Counter()

    @property
    def now(self):
        return self.scheduler.now

    @property
    def state(self):
        return self.scheduler.partitions[self.partition]

    @property
    def commit(self):
        return self.scheduler._engines[self.partition].commit

    @property
    def parking(self):
        return self.commit.line.parking

    def do(self, command, *arguments, **options):
        getattr(self.scheduler, command)(self.partition, *arguments, **options)
        self.settle()

    def node(self, node_id, attributes=None, schedulable=True, **capacity):
        self.do("add_node", node_id, capacity, attributes, schedulable=schedulable)

    def app(self, app_id, queue="root.default", user="user", groups=("users",), **fields):
        self.do("add_application", ApplicationSpec(app_id, queue, user, tuple(groups), **fields))

    def gang(self, app_id, size, queue="root.default"):
        self.app(app_id, queue, tags={"fairhorn/gang-min": str(size)})

    def ask(self, app_id, count=1, *, key="", node="", runtime=None, **fields):
        """Keywords that AskSpec does not have are resources. Keys default to `<app>-<n>`."""
        options = {"preemptible": True, "may_preempt": True}
        options |= {name: fields.pop(name) for name in list(fields) if name in AskSpec.__slots__}
        if runtime:
            options["tags"] = {**options.get("tags", {}), "fairhorn/max-runtime": f"{runtime}s"}
        spec = AskSpec(**{"resources": fields, **options})
        for _ in range(count):
            self.scheduler.submit(
                self.partition, app_id, key or f"{app_id}-{self._asked[app_id]}", spec, node
            )
            self._asked[app_id] += not key
        self.settle()

    def release(self, app_id, *keys, count=0):
        for key in keys or [key for key, at in self.placed.items() if at.application_id == app_id][:count]:
            self.scheduler.release(self.partition, app_id, key)
        self.settle()

    def reload(self, text):
        self.scheduler.reconfigure(load_config(text))
        self.settle()

    def confirm(self):
        self.confirming = True
        self.settle()

    def wait(self, seconds):
        end = self.now + seconds
        while (deadline := self.scheduler.next_deadline()) is not None and deadline <= end:
            self.scheduler.advance(deadline)
            self.settle()
        self.scheduler.advance(end)
        self.settle()

    def settle(self):
        check(self.scheduler)
        for _ in range(1000):
            more = self.scheduler.schedule(50)
            self._observe(self.scheduler.take_decisions())
            if self.confirming and self.unconfirmed:
                for release in self.unconfirmed:
                    self.scheduler.release(
                        release.partition, release.application_id, release.key, release.termination
                    )
                self.unconfirmed = []
            elif not more:
                check(self.scheduler)
                return
        raise AssertionError("the scheduler does not come to rest")

    def running(self, *app_ids):
        counts = Counter(at.application_id for at in self.placed.values() if not at.spec.placeholder)
        return counts[app_ids[0]] if len(app_ids) == 1 else tuple(counts[app_id] for app_id in app_ids)

    def placeholders(self, app_id):
        return sum(at.application_id == app_id and at.spec.placeholder for at in self.placed.values())

    def where(self, key):
        return self.placed[key].node_id if key in self.placed else None

    def per_node(self):
        return Counter(at.node_id for at in self.placed.values())

    def released(self, termination):
        return [
            each.key
            for each in self.decisions
            if isinstance(each, Released) and each.termination is termination
        ]

    def preempted(self):
        return self.released(Termination.PREEMPTED_BY_SCHEDULER)

    def _observe(self, decisions):
        self.decisions += decisions
        for decision in decisions:
            if isinstance(decision, Placed):
                assert decision.key not in self.placed, f"{decision.key} was placed twice"
                self.placed[decision.key] = decision
            elif isinstance(decision, Released):
                was_placed = self.placed.pop(decision.key, None)
                if was_placed and decision.termination is not Termination.STOPPED_BY_RM:
                    self.unconfirmed.append(decision)
            else:
                self.states.setdefault(decision.application_id, []).append(decision.state.value)
