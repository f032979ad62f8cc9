"""The core's record. Whoever follows it must arrive at what the views show."""

import gc
import random
from collections import Counter
from contextlib import suppress

import pytest

import fairhorn_scheduler as core
from fairhorn_scheduler import ApplicationSpec, AskSpec, Rejected, Scheduler, Termination, load_config
from tests.core.cluster import config, queue

DECISIONS = (core.Placed, core.Released, core.StateChanged)
RULES = [{"name": "provided", "create": True}]
CONFIGS = [
    config(queue("a", guaranteed={"gpu": 4}), queue("b", max={"gpu": 6}), placementrules=RULES),
    config(queue("a", queue("x")), queue("b", guaranteed={"gpu": 3}), placementrules=RULES),
    config(queue("c"), placementrules=RULES),
]


class Follower:
    """Knows nothing but the record."""

    def __init__(self, queues):
        self.queues = {each.path: [each.leaf, each.max, each.guaranteed] for each in queues}
        self.nodes, self.apps, self.waiting, self.placed, self.foreign = {}, {}, {}, {}, {}
        self.leaving = set()
        self.seen = Counter()

    def follow(self, entry):
        self.seen[type(entry).__name__] += 1
        match entry:
            case core.NodeAdded(_, node, capacity):
                self.nodes[node] = [capacity, True]
            case core.NodeChanged(_, node, capacity, schedulable):
                self.nodes[node] = changed(self.nodes[node], capacity, schedulable)
            case core.NodeRemoved(_, node):
                del self.nodes[node]
            case core.QueueAdded(_, path):
                assert path not in self.queues
                self.queues[path] = [None, None, None]
            case core.QueueChanged(_, path, leaf, most, guaranteed):
                self.queues[path] = changed(self.queues[path], leaf, most, guaranteed)
            case core.QueueRemoved(_, path):
                assert path not in self.apps.values()
                del self.queues[path]
            case core.ApplicationAdded(_, app, path):
                assert app not in self.apps and path in self.queues
                self.apps[app] = path
            case core.ApplicationRemoved(_, app, path):
                assert self.apps.pop(app) == path
            case core.AskAdded(_, app, key, resources):
                assert app in self.apps
                self.waiting[key] = resources
            case core.AskChanged(_, _, key, resources) if key in self.waiting:
                self.waiting[key] = resources
            case core.AskCancelled(key=key) | core.Released(key=key, node_id=""):
                del self.waiting[key]
            case core.Placed(key=key, node_id=node):
                del self.waiting[key]
                self.placed[key] = node
            case core.AllocationReleased(_, release):
                assert entry.instance_type == f"type of {release.node_id}"
                assert entry.node_removed == (release.message == f"node {release.node_id} was removed")
                self.placed.pop(release.key, None)
                self.leaving.add(release.key)
                if release.termination is Termination.STOPPED_BY_RM:
                    self.leaving.remove(release.key)
            case core.Recharged(key=key):
                assert key in self.placed or key in self.leaving
            case core.Evicted(key=key):
                assert key in self.leaving and entry.for_key in self.waiting
            case core.ReleaseConfirmed(key=key):
                self.leaving.remove(key)
            case core.ForeignAdded(_, key, node):
                self.foreign[key] = node
            case core.ForeignRemoved(_, key, node):
                assert self.foreign.pop(key) == node

    def compare(self, reader):
        assert self.nodes == {node.id: [node.capacity, node.schedulable] for node in reader.nodes()}
        apps = reader.application_ids()
        assert self.apps == {app: reader.application(app).queue for app in apps}
        assert self.waiting == {ask.key: ask.resources for app in apps for ask in reader.waiting_asks(app)}
        placed = [ask for app in apps for ask in reader.allocations(app) if not ask.leaving]
        assert self.placed == {ask.key: ask.node_id for ask in placed}
        assert self.leaving == {ask.key for app in apps for ask in reader.allocations(app) if ask.leaving}
        foreign = [ask for node in self.nodes for ask in reader.foreign_allocations_on(node)]
        assert self.foreign == {ask.key: ask.node_id for ask in foreign}
        assert sorted(self.queues) == sorted(reader.queue_paths())
        for each in filter(None, reader.queues(self.queues.keys() - {"root"})):
            shown = [each.leaf, each.max, each.guaranteed]
            assert changed(shown, *self.queues[each.path]) == shown


def changed(old, *new):
    return [before if after is None else after for before, after in zip(old, new, strict=True)]


def command(scheduler, rng, number):
    node, app = f"n{rng.randrange(4)}", f"app{rng.randrange(5)}"
    size, key = {"gpu": rng.randint(1, 3)}, f"{app}-{rng.randrange(8)}"
    foreign = AskSpec(size, tags={"foreign": "default"})
    spec = AskSpec(size, preemptible=True, may_preempt=True)
    path = rng.choice(["root.a", "root.b", "root.a.x", "root.made.y", "root"])
    tags = rng.choice([{}, {"namespace.resourcequota": f'{{"resources": {{"gpu": {{"value": {number}}}}}}}'}])
    in_group = {"task_group": "g", "resources": {"gpu": 1}}
    name, *arguments = rng.choice(
        [
            ("add_node", node, {"gpu": 4}, {"si/instance-type": f"type of {node}"}),
            ("add_node", node, {"gpu": 3}, {"si/instance-type": f"type of {node}"}),
            ("update_node", node, size),
            ("set_schedulable", node, rng.random() < 0.7),
            ("remove_node", node),
            ("add_application", ApplicationSpec(app, path, "user", tags=tags)),
            ("add_application", ApplicationSpec(app, path, "user", placeholder_timeout=40)),
            ("remove_application", app),
            *[("submit", app, key, spec)] * 3,
            ("submit", app, f"{app}-p{number}", AskSpec(**in_group, placeholder=True)),
            ("submit", app, f"{app}-r{number}", AskSpec(**in_group)),
            ("submit", app, f"{app}-o{number}", spec, node),
            ("submit", "", f"theirs{rng.randrange(2)}", foreign, node),
            ("release", "", f"theirs{rng.randrange(2)}"),
            ("release", app, rng.choice([key, key, ""])),
        ]
    )
    with suppress(Rejected):
        getattr(scheduler, name)("default", *arguments)


def test_the_record_tells_all_that_happens():
    seen = Counter()
    for seed in range(15):
        rng, scheduler = random.Random(seed), Scheduler(load_config(CONFIGS[0]), 1000.0)
        scheduler.record.keep()
        reader = scheduler.reader.partition("default")
        follower = Follower(filter(None, reader.queues()))
        for number in range(1, 300):
            command(scheduler, rng, number)
            if rng.random() < 0.03:
                scheduler.reconfigure(load_config(rng.choice(CONFIGS)))
            scheduler.advance(scheduler.now + rng.choice([0, 1, 15]))
            while scheduler.schedule():
                pass
            # Either may be taken first.
            takes = [scheduler.take_decisions, scheduler.record.take_entries]
            taken = {take: take() for take in rng.sample(takes, 2)}
            decisions, entries = (taken[take] for take in takes)
            assert decisions == [entry for entry in entries if isinstance(entry, DECISIONS)]
            for entry in entries:
                follower.follow(entry)
            follower.compare(reader)
            for each in decisions:
                if isinstance(each, core.Released) and each.termination is not Termination.STOPPED_BY_RM:
                    scheduler.release("default", each.application_id, each.key, each.termination)
        seen += follower.seen
    assert len(seen) == 22, seen


def test_a_dropped_partition_takes_its_queues_along():
    scheduler = Scheduler(load_config(config(queue("a"))))
    scheduler.record.keep()
    scheduler.reconfigure(load_config(config(queue("b"), name="other")))
    assert set(scheduler.record.take_entries()) == {
        *(core.QueueRemoved("default", path, managed=True) for path in ("root", "root.a")),
        *(core.QueueAdded("other", path, managed=True) for path in ("root", "root.b")),
    }


@pytest.mark.parametrize(("kept", "left"), [(False, 0), (True, 100)])
def test_nothing_piles_up_unless_the_record_is_kept(kept, left):
    def placements():
        gc.collect()
        return sum(type(each) is core.Placed for each in gc.get_objects())

    before, scheduler = placements(), Scheduler(load_config(config()))
    if kept:
        scheduler.record.keep()
    scheduler.add_node("default", "n", {"gpu": 100})
    scheduler.add_application("default", ApplicationSpec("a", "root.default", "user"))
    for number in range(100):
        scheduler.submit("default", "a", f"k{number}", AskSpec({"gpu": 1}))
    scheduler.schedule()
    assert {type(each) for each in scheduler.take_decisions()} == {core.Placed, core.StateChanged}
    assert placements() - before == left
    assert bool(scheduler.record.take_entries()) == kept
