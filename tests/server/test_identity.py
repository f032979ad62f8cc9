"""Pods share their terms, and each keeps its own name, time, rank and labels."""

import json
import random

import pytest

from fairhorn_contract import tags as names
from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler import ApplicationSpec, AskSpec, Placed, Rejected, Scheduler, load_config
from fairhorn_scheduler.checker import check
from fairhorn_server.translate.commands import Commands
from fairhorn_server.translate.requests import Kind, decode
from tests.server.harness import resource

SIZE = {"slots": 1}


def constraints(labels, **rules):
    return json.dumps({"version": 1, "labels": labels, **rules})


def pod(number, **rules):
    return {
        names.POD_NAMESPACE: "spark",
        names.POD_NAME: f"exec-{number}",
        names.CREATION_TIME: str(500 - number),
        names.RANK: str(number),
        names.POD_LABEL_PREFIX + "id": str(number),
        names.CONSTRAINTS: constraints({"id": str(number)}, **rules),
    }


def apart_from(number):
    return [{"select": [[{"key": "id", "op": "in", "values": [str(number)]}]], "over": "host"}]


class Cluster:
    """Takes asks as the server does or, if `whole`, each with all of its tags in a spec of its own."""

    def __init__(self, nodes, *, whole=False):
        self.core, self.whole = Scheduler(load_config(""), 1000.0), whole
        self.commands = Commands("rm", self.core)
        self.core.add_application("default", ApplicationSpec("app", user="u", tags={"namespace": "n"}))
        for number in range(nodes):
            self.core.add_node("default", f"n{number}", {"slots": 4}, {"host": f"n{number}"})

    def send(self, key, tags, node=""):
        """Returns why it was rejected, if it was."""
        if self.whole:
            try:
                return self.core.submit("default", "app", key, AskSpec(SIZE, tags=tags), node)
            except Rejected as error:
                return str(error)
        ask = si.Allocation(
            applicationID="app",
            allocationKey=key,
            nodeID=node,
            resourcePerAlloc=resource(**SIZE),
            allocationTags=tags,
        )
        (batch,) = decode(
            Kind.ALLOCATION, si.AllocationRequest(allocations=[ask]).SerializeToString()
        ).batches
        return next((each.reason for each in self.commands.apply(batch).rejected), None)

    def placements(self):
        while self.core.schedule():
            pass
        check(self.core)
        return [each for each in self.core.take_decisions() if isinstance(each, Placed)]


def test_pods_share_a_spec_keep_their_tags_and_go_oldest_first():
    cluster = Cluster(1)
    for number in range(6):
        cluster.send(f"k{number}", pod(number))
    placed = cluster.placements()
    assert len({each.spec for each in placed}) == 1
    assert [(each.key, each.identity.tags) for each in placed] == [(f"k{n}", pod(n)) for n in (5, 4, 3, 2)]


def test_a_later_rule_selects_on_a_label_that_one_pod_alone_has_and_follows_its_change():
    cluster = Cluster(1)
    for number in range(2):
        cluster.send(f"k{number}", pod(number), "n0")
    cluster.send("shy", pod(9, antiAffinity=apart_from(1)))
    assert [each.key for each in cluster.placements()] == ["k0", "k1"]
    cluster.send("k1", pod(7), "n0")
    assert [each.key for each in cluster.placements()] == ["shy"]
    relabelled = cluster.core.partitions["default"].apps["app"].asks["k1"]
    assert relabelled.identity.tags == {**pod(1), names.CONSTRAINTS: pod(7)[names.CONSTRAINTS]}


@pytest.mark.parametrize("seed", range(10))
def test_decisions_are_those_for_whole_specs(seed):
    def run(cluster):
        rng, seen = random.Random(seed), []
        for _ in range(80):
            key, rules = f"k{rng.randrange(25)}", {"antiAffinity": apart_from(rng.randrange(6))}
            if rng.random() < 0.25:
                cluster.core.release("default", "app", key)
            else:
                assert (
                    cluster.send(key, pod(rng.randrange(6), **(rules if rng.random() < 0.1 else {}))) is None
                )
            if rng.random() < 0.3:
                seen += [(each.key, each.node_id, each.identity.tags) for each in cluster.placements()]
        return seen

    assert run(Cluster(3)) == run(Cluster(3, whole=True)) != []


def test_every_tag_is_judged_as_in_a_whole_spec():
    every = [value for name, value in vars(names).items() if name.isupper()]
    faulty = ["{", "[]", '{"labels": {}}', constraints({"a": 1}), constraints([]), constraints({}, other=1)]
    cases = [
        *({name: "?"} for name in every),
        *({names.CONSTRAINTS: text} for text in faulty),
        {names.CONSTRAINTS: constraints({"a": "x" * 300_000})},
        {"note": "x" * 600_000},
        {str(number): "" for number in range(1025)},
    ]
    answers = [Cluster(0).send("k", tags) for tags in cases]
    assert answers == [Cluster(0, whole=True).send("k", tags) for tags in cases]
    assert all(answers[len(every) :])
