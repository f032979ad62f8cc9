"""A shim that acts at random, and keeps its own books from nothing but its calls and its events."""

import json
from collections import Counter
from dataclasses import dataclass, field, replace

from fairhorn_shims.client import (
    Allocation,
    AllocationRejected,
    Application,
    ApplicationChanged,
    ApplicationOverridden,
    ApplicationRejected,
    Node,
    NodeRejected,
    Placed,
    Released,
    ReleaseRequested,
)

# Few names, so that they are often used again while something about their last bearer is still on its way.
# On an unruly node the shim starts and resizes work as it likes, which may overfill it whatever the scheduler
# does. On an orderly one it never does, so the scheduler and the client alone answer for it.
ORDERLY = ["n0", "n1", "n2", "n3"]
UNRULY = ["u0", "u1"]
APPS = [f"app{number}" for number in range(7)]
KEYS = [f"k{number}" for number in range(5)]
QUEUES = ["root.a", "root.a", "root.b", "root.b", "root.c", "root.nowhere"]
MEMBER = {"vcore": 2}
FRACTION, CLAIMS = "fairhorn/fraction", "fairhorn/claims"
_CARDS = {"names": ["c0", "c1"], "kind": "fast", "resources": ["card"], "capacity": {"lanes": 4}}
INVENTORY = json.dumps({"version": 1, "groups": [_CARDS]})


@dataclass
class Work:
    spec: Allocation
    node: str = ""
    given: dict = field(default_factory=dict)  # the tags that name its devices
    stopping: bool = False
    lost: bool = False  # with its node, and the event that says so is due


def _overfilled(capacity, works):
    used, gpu_parts, lanes = Counter(), Counter(), Counter()
    for work in works:
        used.update(work.spec.resources)
        if fraction := work.spec.tags.get(FRACTION):
            (name,) = json.loads(work.given["fairhorn/devices"])["gpu"]
            gpu_parts[name] += float(fraction.removeprefix("gpu="))
            used["gpu"] -= 1
        for grant in json.loads(work.given["fairhorn/grants"]) if CLAIMS in work.spec.tags else ():
            lanes[grant["device"]] += grant.get("part", {}).get("lanes", 4)
    used["gpu"] += len(gpu_parts)
    too_much = [name for name, amount in used.items() if amount > capacity.get(name, 0)]
    return too_much or max(gpu_parts.values(), default=0) > 1 or max(lanes.values(), default=0) > 4


class RandomShim:
    def __init__(self, ledger, random, seen):
        self.ledger, self.random, self.seen = ledger, random, seen
        self.nodes, self.apps, self.work = {}, {}, {}
        weights = {
            self.add_node: 5,
            self.grow_node: 1,
            self.change_node: 3,
            self.remove_node: 1,
            self.add_application: 6,
            self.remove_application: 1,
            self.ask: 20,
            self.change_work: 4,
            self.start_unasked: 2,
            self.add_foreign: 1,
            self.release: 10,
            self.confirm: 8,
            self.release_and_ask_again: 2,
        }
        self._acts, self._weights = list(weights), list(weights.values())

    def act(self):
        self.random.choices(self._acts, self._weights)[0]()

    def read_event(self):
        event = self.ledger.next_event()
        match event:
            case None:
                return False
            case Placed():
                self._start(event)
            case ReleaseRequested():
                work = self.work[event.application_id, event.key]
                assert work.node == event.node_id and not work.stopping, (event, work)
                work.stopping = True
            case Released() | AllocationRejected(kept=False):
                del self.work[event.application_id, event.key]
            case ApplicationRejected() | ApplicationChanged(state="Completed" | "Failed"):
                del self.apps[event.application_id]
            case ApplicationOverridden():
                app = self.apps[event.application_id]
                self.apps[app.id] = replace(app, tags={**app.tags, "fairhorn/override": event.override})
            case NodeRejected() | AllocationRejected():
                raise AssertionError(event)
        self.seen[type(event).__name__] += 1
        if isinstance(event, ReleaseRequested | ApplicationChanged):
            self.seen[event.state if isinstance(event, ApplicationChanged) else event.reason.name] += 1
        return True

    def _start(self, event):
        work = self.work[event.application_id, event.key]
        assert not work.node, f"{event} doubles {work}"
        work.node, work.given = event.node_id, event.tags
        self.seen.update(event.tags.keys())
        capacity = self.nodes[event.node_id].capacity
        if event.node_id in ORDERLY:
            there = [each for each in self.work.values() if each.node == event.node_id and not each.lost]
            assert not _overfilled(capacity, there), f"{event} overfills"

    def add_node(self):
        name = self.random.choice(ORDERLY + UNRULY)
        if name not in self.nodes:
            capacity = {"vcore": self.random.randint(4, 9), "gpu": self.random.randint(1, 2)}
            self._put_node(Node(name, capacity, attributes=self._random_attributes()))
            if self.random.random() < 0.5:
                self._put(Allocation("", f"{name}-daemon", {"vcore": 3}, node_id=name))

    def grow_node(self):
        node = self._any(self.nodes)
        if node and ("", f"{node.id}-guest") not in self.work and node.capacity["vcore"] < 12:
            self._put(Allocation("", f"{node.id}-guest", {"vcore": 2}, node_id=node.id))
            self._put_node(replace(node, capacity={**node.capacity, "vcore": node.capacity["vcore"] + 2}))

    def change_node(self):
        if node := self._any(self.nodes):
            node = replace(node, schedulable=self.random.random() < 0.8)
            if self.random.random() < 0.3:
                node = replace(node, attributes=self.random.choice([{}, self._random_attributes()]))
            if node.id in UNRULY:
                node = replace(node, capacity={"vcore": self.random.randint(1, 9)})
            self._put_node(node)

    def remove_node(self):
        if node := self._any(self.nodes):
            self.ledger.remove_node(self.nodes.pop(node.id).id)
            for name, work in list(self.work.items()):
                if work.node == node.id:
                    work.lost = True
                    if not work.spec.application_id:
                        del self.work[name]

    def add_application(self):
        name, kind = self.random.choice(APPS), self.random.random()
        if name in self.apps:
            return
        if any(app_id == name for app_id, _ in self.work):  # rejected, and its allocations are about to be
            return
        app = Application(name, queue=self.random.choice(QUEUES), user="someone")
        if kind < 0.15:
            app = replace(app, tags={"fairhorn/gang-min": "2"})
        elif kind < 0.35:
            total = {"vcore": self.random.choice([4, 6])}  # its two placeholders never make 6
            app = replace(app, placeholder_total=total, placeholder_timeout=3, hard_gang=kind < 0.25)
        if not app.placeholder_total and self.random.random() < 0.25:
            total = json.dumps({"vcore": self.random.randint(2, 10)})
            app = replace(app, tags={**app.tags, "fairhorn/min-resources": total}, placeholder_timeout=40)
        if self.random.random() < 0.3:
            topology = {"levels": ["zone"], self.random.choice(["required", "preferred"]): "zone"}
            app = replace(app, tags={**app.tags, "fairhorn/topology": json.dumps(topology)})
        self.apps[name] = app
        self.ledger.put_application(app)
        for key in ("p0", "p1") if app.placeholder_total else ():
            self._put(Allocation(name, key, MEMBER, task_group="g", placeholder=True))

    def remove_application(self):
        if app := self._any(self.apps):
            self.ledger.remove_application(self.apps.pop(app.id).id)
            for name in [name for name in self.work if name[0] == app.id]:
                self.ledger.release(*name)  # takes back the news of an end that has not been read
                del self.work[name]

    def ask(self):
        app, key = self._any(self.apps), self.random.choice(KEYS)
        if app and (app.id, key) not in self.work:
            self._put(self._random_ask(app, key))

    def change_work(self):
        work = self._any(self.work)
        if not work or work.lost or work.spec.task_group or work.spec.application_id not in self.apps:
            return
        keeps_its_size = FRACTION in work.spec.tags  # it must go on asking for one device
        if not work.node:
            fresh = self._random_ask(self.apps[work.spec.application_id], work.spec.key)
            is_new = keeps_its_size or self.random.random() < 0.3
            self._put(fresh if is_new else replace(work.spec, resources=fresh.resources))
        elif work.node in UNRULY and not (work.stopping or keeps_its_size):
            self._put(replace(work.spec, node_id=work.node, resources=self._random_size()))

    def start_unasked(self):
        """Run an ask, or move running work, without waiting for the scheduler."""
        work, node = self._any(self.work), self.random.choice(UNRULY)
        if work and node in self.nodes and node != work.node and work.spec.application_id in self.apps:
            self._put(replace(work.spec, node_id=node))

    def add_foreign(self):
        node = self.random.choice(UNRULY)
        if node in self.nodes:
            self._put(Allocation("", self.random.choice(KEYS), self._random_size(), node_id=node))

    def release(self):
        if work := self._any(self.work):
            self._release(work)

    def confirm(self):
        for work in [work for work in self.work.values() if work.stopping and self.random.random() < 0.7]:
            self._release(work)

    def release_and_ask_again(self):
        work = self._any(self.work)
        if work and work.spec.application_id in self.apps:
            self._release(work)
            self._put(replace(work.spec, node_id=""))

    def _random_attributes(self):
        choice = self.random.choice
        extra = choice([{}, {"fairhorn/inventory": INVENTORY}, {"fairhorn/soft-taints": '[{"key": "old"}]'}])
        return {"zone": choice("xy"), "gpu.product": choice("AB"), **extra}

    def _random_devices(self):
        """Resources and tags."""
        kind, choice = self.random.random(), {"resource": "card"}
        if kind < 0.5:
            return {"vcore": 1, "gpu": 1}, {FRACTION: f"gpu={self.random.choice([0.25, 0.5, 0.75])}"}
        if kind < 0.8:
            choice["parts"] = {"fast": {"lanes": self.random.randint(1, 3)}}
        return {"vcore": 1}, {CLAIMS: json.dumps({"version": 1, "claims": [{"requests": [[choice]]}]})}

    def _random_size(self):
        return {"vcore": self.random.randint(1, 4)} | ({"gpu": 1} if self.random.random() < 0.2 else {})

    def _random_ask(self, app, key):
        chance = self.random.random
        if app.placeholder_total and chance() < 0.7:
            return Allocation(app.id, key, MEMBER, task_group="g")
        tags = {"fairhorn/max-runtime": f"{self.random.randint(5, 60)}s"} if chance() < 0.3 else {}
        if chance() < 0.15:
            zone = {"key": "zone", "op": "in", "values": [self.random.choice("xy")]}
            tags["fairhorn/constraints"] = json.dumps({"version": 1, "nodes": [[[zone]]]})
        if chance() < 0.15:
            part = {"levels": ["zone"], "required": "zone", "name": self.random.choice("ab"), "size": 2}
            tags |= {"fairhorn/parts": json.dumps([part]), "fairhorn/rank": key[1:]}
        if chance() < 0.15:
            tags |= self.random.choice([{"fairhorn/open-ended": "true"}, {"fairhorn/evict": "last"}])
        size, devices = self._random_devices() if chance() < 0.25 else (self._random_size(), {})
        policy = {
            "priority": self.random.randint(0, 2),
            "preemptible": chance() < 0.8,
            "may_preempt": chance() < 0.8,
        }
        return Allocation(app.id, key, size, tags=tags | devices, **policy)

    def _any(self, things):
        return self.random.choice(list(things.values())) if things else None

    def _repeats(self):
        return range(2 if self.random.random() < 0.1 else 1)

    def _put_node(self, node):
        self.nodes[node.id] = node
        for _ in self._repeats():
            self.ledger.put_node(node)

    def _put(self, spec):
        self.work[spec.application_id, spec.key] = Work(spec, spec.node_id)
        for _ in self._repeats():
            self.ledger.put_allocation(spec)

    def _release(self, work):
        del self.work[work.spec.application_id, work.spec.key]
        for _ in self._repeats():
            self.ledger.release(work.spec.application_id, work.spec.key)
