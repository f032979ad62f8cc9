"""Preferred affinity, `ScheduleAnyway` and `PreferNoSchedule`."""

import json

import msgspec

from fairhorn_contract.preferences import parse_preferences, parse_soft_taints
from fairhorn_shims.kube.objects import Node, Pod
from fairhorn_shims.kube.translate.nodes import node_view
from fairhorn_shims.kube.translate.preferences import preference_tags
from tests.cluster.builders import node, pod

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"


def liking(**weight_by_label):
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [{"key": label, "operator": "Exists"}]}}
        for label, weight in weight_by_label.items()
    ]
    return {"nodeAffinity": {PREFERRED: terms}}


def leaning(kind, app, over=HOST):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": over}
    return {kind: {PREFERRED: [{"weight": 50, "podAffinityTerm": term}]}}


def spreading(app, over):
    selector = {"matchLabels": {"app": app}}
    return [
        {"maxSkew": 1, "topologyKey": over, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}
    ]


def soft(key):
    return {"key": key, "effect": "PreferNoSchedule"}


def tag_of(body, placed=False):
    return preference_tags(msgspec.convert(body, Pod), placed=placed).get("fairhorn/preferences")


async def test_among_nodes_that_are_otherwise_alike_the_preferred_one_wins(kube, admin):
    """Each preference is tried towards both nodes, so no fixed order of nodes can pass."""

    async def goes_to(expected, labels=None, **spec):
        body = pod("probe", labels=labels, **spec)
        assert await kube.place(body) == expected, spec
        await admin.delete(body)

    shy = leaning("podAntiAffinity", "noisy")
    for name in "ab":
        await kube.create(
            node(name, labels={f"has-{name}": "yes"}, taints=[soft(f"only-{name}")]),
            pod(f"resident-{name}", labels={"app": f"on-{name}"}, nodeName=name),
        )
    await kube.started()
    for name, other in ("ab", "ba"):
        await goes_to(name, tolerations=[soft(f"only-{name}")])
        await goes_to(name, affinity=liking(**{f"has-{name}": 20, f"has-{other}": 10}))
        await goes_to(name, affinity=leaning("podAffinity", f"on-{name}"))
        await goes_to(name, affinity=leaning("podAntiAffinity", f"on-{other}"))
        await goes_to(name, {"app": f"on-{other}"}, topologySpreadConstraints=spreading(f"on-{other}", HOST))
        await goes_to(name, affinity=liking(**{f"has-{other}": 100}), nodeSelector={HOST: name})
        neighbour = await kube.create(pod("shy", affinity=shy, nodeName=other))
        await goes_to(name, {"app": "noisy"})
        await admin.delete(neighbour)


def test_a_pod_with_only_hard_terms_sends_no_preferences():
    usual = [{"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}]
    hard = spreading("web", HOST)[0] | {"whenUnsatisfiable": "DoNotSchedule"}
    assert tag_of(pod("p", tolerations=usual, affinity={}, topologySpreadConstraints=[hard])) is None


def test_a_placed_pod_keeps_only_what_bears_on_its_peers():
    fields = {"tolerations": [soft("spot")], "topologySpreadConstraints": spreading("web", "zone")}
    body = pod("p", affinity=liking(ssd=5) | leaning("podAntiAffinity", "db"), **fields)
    waiting, placed = json.loads(tag_of(body)), json.loads(tag_of(body, placed=True))
    assert waiting["tolerate"] == [{"key": "spot", "value": ""}]
    assert [(rule["weight"], rule["match"][0][0]["key"]) for rule in waiting["nodes"]] == [(5, "ssd")]
    assert [rule["over"] for rule in waiting["spread"]] == ["zone"]
    assert placed == {"version": 1, "peers": waiting["peers"]}
    assert [(rule["weight"], rule["over"]) for rule in placed["peers"]] == [(-50, HOST)]


def test_past_the_limits_the_heaviest_terms_are_kept():
    many = pod("p", affinity=liking(**{f"label-{weight}": weight for weight in range(1, 41)}))
    assert [rule.weight for rule in parse_preferences(tag_of(many)).nodes] == list(range(40, 8, -1))
    long = pod("p", affinity=liking(**{"x" * 40_000: 2, "y" * 40_000: 1}))
    assert [rule.weight for rule in parse_preferences(tag_of(long)).nodes] == [2]
    tainted = node_view(msgspec.convert(node("a", taints=[soft(f"t{n}") for n in range(40)]), Node))
    assert len(parse_soft_taints(tainted.attributes["fairhorn/soft-taints"])) == 32
    assert "fairhorn/taints" not in tainted.attributes
