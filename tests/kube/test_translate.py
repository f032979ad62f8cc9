"""The pure translation. Whether constraints mean what Kubernetes means is test_agreement's job."""

import json
import time

import msgspec
import pytest

from fairhorn_contract import constraints
from fairhorn_shims.kube.objects import Node, Pod
from fairhorn_shims.kube.translate.applications import application_spec, disagreements, namespace_view
from fairhorn_shims.kube.translate.constraints import pending_constraints, placed_constraints, within_limits
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.nodes import node_view
from fairhorn_shims.kube.translate.resources import MOST, capped, effective_request, require_sane
from fairhorn_shims.kube.translate.tags import foreign_tags, may_be_preempted, owned_tags
from fairhorn_shims.kubeapi import KubeObject, parse_time

YK = "yunikorn.apache.org/"


def pod(metadata=None, status=None, **spec):
    meta = {"name": "p", "namespace": "team", "uid": "u1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    document = {"metadata": meta | (metadata or {}), "spec": spec, "status": status or {}}
    return msgspec.json.decode(json.dumps(document), type=Pod)


def asking(name="main", sidecar=False, **requests):
    return {
        "name": name,
        "resources": {"requests": requests},
        **({"restartPolicy": "Always"} if sidecar else {}),
    }


def application(metadata=None, trust_user=False, unique_ids=False, **spec):
    namespace = namespace_view("team", {}, {})
    return application_spec(pod(metadata, **spec), namespace, trust_user=trust_user, unique_ids=unique_ids)


def test_an_init_container_runs_beside_the_sidecars_before_it():
    init = [asking("a", cpu="2"), asking("b", sidecar=True, cpu="500m"), asking("c", cpu="1800m")]
    request = effective_request(
        pod(initContainers=init, containers=[asking(cpu=1)], overhead={"cpu": "100m"})
    )
    assert request == {"vcore": 2400, "pods": 1}


def test_requests_are_summed_before_they_are_rounded():
    containers = [asking("a", memory="500m", cpu="400u"), asking("b", memory="500m", cpu="400u", gpu="0")]
    assert effective_request(pod(containers=containers)) == {"memory": 1, "vcore": 1, "pods": 1}


def test_pod_level_requests_replace_only_their_own_names():
    containers = [asking(cpu="1", memory="1Ki", **{"example.com/gpu": "2"})]
    request = effective_request(pod(containers=containers, resources={"requests": {"cpu": "3"}}))
    assert request == {"vcore": 3000, "memory": 1024, "example.com/gpu": 2, "pods": 1}


@pytest.mark.parametrize(
    ("wanted", "reason", "actual", "allocated", "counted"),
    [
        ("1", "", "4", "1", 4000),
        ("1", "", "1", "3", 3000),
        ("9", "Deferred", "2", "2", 9000),
        ("9", "Infeasible", "2", "2", 2000),
    ],
)
def test_a_resize_of_the_whole_pod_counts_likewise(wanted, reason, actual, allocated, counted):
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else [],
        "resources": {"requests": {"cpu": actual}},
        "allocatedResources": {"cpu": allocated},
    }
    resized = pod(status=status, containers=[asking(memory="1Ki")], resources={"requests": {"cpu": wanted}})
    assert effective_request(resized) == {"vcore": counted, "memory": 1024, "pods": 1}


@pytest.mark.parametrize(
    ("wanted", "reason", "counted"),
    [("4", "Deferred", 4000), ("4", "Infeasible", 2000), ("1", "Deferred", 2000)],
)
def test_a_resize_counts_at_its_largest_unless_it_is_infeasible(wanted, reason, counted):
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        "containerStatuses": [asking(cpu="1500m") | {"allocatedResources": {"cpu": "2"}}],
    }
    assert effective_request(pod(status=status, containers=[asking(cpu=wanted)]))["vcore"] == counted


@pytest.mark.parametrize("size", ["100E", "1e30", "8Ei"])
def test_an_absurd_request_is_held_while_pending_and_capped_once_placed(size):
    request = effective_request(pod(containers=[asking(memory=size)]))
    assert capped(request)["memory"] == MOST
    with pytest.raises(Held, match="memory"):
        require_sane(request)


def test_the_first_of_several_ids_and_queues_wins_with_a_warning():
    metadata = {
        "labels": {"applicationId": "old", "queue": "root.old", YK + "app-id": ""},
        "annotations": {YK + "app-id": "new", YK + "queue": "root.new"},
    }
    assert (application(metadata).id, application(metadata).queue) == ("new", "root.new")
    assert len(disagreements(pod(metadata))) == 2
    assert not disagreements(pod({"labels": {"queue": "a", YK + "queue": "a"}}))


def test_generated_ids():
    assert application().id == "yunikorn-team-autogen"
    assert application(unique_ids=True).id == "team-u1"
    assert application({"labels": {"applicationId": "team-uniqueautogen"}}).id == "team-u1"


def test_pods_without_an_id_share_an_application_only_with_their_own_queue_and_user():
    others = [application({"labels": {"queue": "a"}}), application(serviceAccountName="etl")]
    assert len({each.identity for each in [application(), application({"name": "q"}), *others]}) == 3
    named = {"applicationId": "job"}
    assert application({"labels": named}).identity == application({"labels": named | {"queue": "a"}}).identity


@pytest.mark.parametrize(
    ("text", "user", "groups"),
    [
        ('{"user":"ann","groups":["ml"]}', "ann", ("ml",)),
        ('{"groups":["ml"]}', "nobody", ("ml",)),
        ("{", "nobody", ()),
        pytest.param('{"other":' + "[" * 100_000, "nobody", (), id="deep"),
    ],
)
def test_the_user_annotation_counts_only_when_trusted(text, user, groups):
    metadata = {"annotations": {YK + "user.info": text}}
    trusted = application(metadata, trust_user=True)
    assert (trusted.user, trusted.groups) == (user, groups)
    assert application(metadata).user == "system:serviceaccount:team:default"
    assert "system:serviceaccounts:team" in application(metadata).groups


def test_namespace_annotations_become_tags():
    annotations = {
        YK + "namespace.quota": '{"cpu": "1.5", "example.com/gpu": 0}',
        YK + "namespace.max.memory": "1Gi",
        YK + "namespace.maxApps": "3",
        YK + "parentqueue": "root.teams",
    }
    tags = dict(namespace_view("team", {}, annotations).tags)
    quota = json.loads(tags.pop("namespace.resourcequota"))
    assert quota == {"resources": {"example.com/gpu": {"value": 0}, "vcore": {"value": 1500}}}
    assert tags == {
        "namespace": "team",
        "namespace.resourcemaxapps": "3",
        "namespace.parentqueue": "root.teams",
    }
    legacy = namespace_view("team", {}, {YK + "namespace.max.memory": "1Ki"})
    assert json.loads(legacy.tags["namespace.resourcequota"]) == {"resources": {"memory": {"value": 1024}}}


@pytest.mark.parametrize("quota", ["cpu: 4", '{"memory": "4GB"}', '{"cpu": "-1"}', "[]"])
def test_an_unreadable_quota_is_reported(quota):
    view = namespace_view("team", {}, {YK + "namespace.quota": quota})
    assert view.tags == {"namespace": "team"}
    assert "namespace.quota of namespace team is ignored" in view.problems[0]


def test_a_declared_runtime_travels_with_its_grace_period_and_start():
    waiting = pod({"annotations": {"fairhorn/max-runtime": "1h30m"}}, activeDeadlineSeconds=9000)
    tags = owned_tags(waiting, placed=False)
    assert (tags["fairhorn/max-runtime"], tags["fairhorn/grace-period"]) == ("5400s", "30s")
    assert (tags["creationTime"], tags.get("fairhorn/started-at")) == ("1767225600", None)
    running = pod(status={"startTime": "2026-01-01T00:01:00Z"}, nodeName="n", activeDeadlineSeconds=60)
    tags = owned_tags(running, placed=True)
    assert (tags["fairhorn/max-runtime"], tags["fairhorn/started-at"]) == ("60s", "1767225660")


@pytest.mark.parametrize("text", ["soon", "90", "0s", "-5m", ""])
def test_an_unreadable_runtime_holds_a_pending_pod_and_never_ends_a_running_one(text):
    declared = pod({"annotations": {"fairhorn/max-runtime": text}})
    with pytest.raises(Held, match="fairhorn/max-runtime"):
        owned_tags(declared, placed=False)
    assert "fairhorn/max-runtime" not in owned_tags(declared, placed=True)


@pytest.mark.parametrize("tags_of", [lambda each: owned_tags(each, placed=True), foreign_tags])
def test_every_bound_pod_says_when_it_started_and_whether_it_will_end(tags_of, monkeypatch):
    bound = {"conditions": [{"type": "PodScheduled", "lastTransitionTime": "2026-01-01T00:01:00Z"}]}
    service = tags_of(pod(status=bound, nodeName="n", restartPolicy="Always"))
    assert (service["fairhorn/started-at"], service["fairhorn/open-ended"]) == ("1767225660", "true")
    assert "fairhorn/stopping" not in service
    for ending in ({"restartPolicy": "OnFailure"}, {"restartPolicy": "Always", "activeDeadlineSeconds": 9}):
        assert "fairhorn/open-ended" not in tags_of(pod(nodeName="n", **ending))

    deleted = pod({"deletionTimestamp": "2026-01-01T01:00:00Z"}, nodeName="n")
    for now, left in (("00:58:00", "120s"), ("09:00:00", "1s")):
        monkeypatch.setattr(time, "time", lambda now=now: parse_time(f"2026-01-01T{now}Z"))
        tags = tags_of(deleted)
        assert (tags["fairhorn/stopping"], tags["fairhorn/grace-period"]) == ("true", left)


def test_any_pod_gives_its_grace_period_and_may_refuse_to_preempt():
    tags = owned_tags(pod(preemptionPolicy="Never", terminationGracePeriodSeconds=7), placed=False)
    assert (tags["fairhorn/preempt"], tags["fairhorn/grace-period"]) == ("never", "7s")
    assert "fairhorn/preempt" not in owned_tags(pod(preemptionPolicy="PreemptLowerPriority"), placed=False)


def test_a_deleted_mirror_pod_and_a_stranded_one_free_nothing():
    deleted = {"deletionTimestamp": "2026-01-01T01:00:00Z"}
    mirror = pod({"ownerReferences": [{"kind": "Node"}], **deleted}, nodeName="n")
    stranded = foreign_tags(pod(deleted, nodeName="n"), stranded=True)
    assert "fairhorn/stopping" not in foreign_tags(mirror) | stranded
    assert stranded["fairhorn/open-ended"] == "true"


def test_a_pod_overrides_its_priority_class_on_preemption():
    kind = msgspec.convert({"metadata": {"annotations": {YK + "allow-preemption": "false"}}}, KubeObject)

    def allowed(value):
        annotated = pod({"annotations": {YK + "allow-preemption": value}}, priorityClassName="steady")
        return may_be_preempted(annotated, {"steady": kind})

    assert [allowed("true"), allowed("false"), allowed("True")] == [True, False, False]
    assert may_be_preempted(pod(), {})


def test_a_mirror_pod_is_static():
    assert foreign_tags(pod({"ownerReferences": [{"kind": "Node"}]}))["foreign"] == "static"
    assert foreign_tags(pod())["foreign"] == "default"


def test_node_labels_cannot_pose_as_attributes_that_the_scheduler_acts_on():
    labels = {YK + "nodeType": "unlimited", "si/node-partition": "other", "fairhorn/taints": "x"}
    attributes = node_view(msgspec.convert({"metadata": {"name": "n", "labels": labels}}, Node)).attributes
    assert attributes.keys().isdisjoint(labels)
    (match,) = pending_constraints(pod(nodeSelector=labels), {}).nodes
    assert constraints.matches(match, attributes)


def test_constraints_are_encoded_in_one_order_without_empty_fields():
    one, other = pod({"labels": {"a": "1", "b": "2"}}), pod({"labels": {"b": "2", "a": "1"}})
    text = pending_constraints(one, {}).encode()
    assert text == placed_constraints(other, {}).encode()
    assert json.loads(text) == {"version": 1, "labels": {"@namespace": "team", "a": "1", "b": "2"}}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("tolerations", [{"key": "sla", "operator": "Gt", "value": "9"}]),
    ],
)
def test_an_unsupported_constraint_is_named(field, value):
    with pytest.raises(Held, match=f"spec.{field}"):
        pending_constraints(pod(**{field: value}), {})


def apart(count):
    terms = [{"topologyKey": f"k{n}", "labelSelector": {"matchLabels": {"a": "b"}}} for n in range(count)]
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


def test_a_pod_with_too_many_rules_is_held_while_pending_and_counted_once_bound():
    assert len(pending_constraints(pod(affinity=apart(32)), {}).anti_affinity) == 32
    ported = {"name": "main", "ports": [{"hostPort": 80}]}
    greedy = pod({"labels": {"app": "x"}}, affinity=apart(33), containers=[ported])
    with pytest.raises(Held, match="33 affinity, anti-affinity and spread rules, and the limit is 32"):
        pending_constraints(greedy, {})
    sent = constraints.parse_constraints(within_limits(placed_constraints(greedy, {})))
    assert (sent.labels["app"], sent.exclusive[0].key, sent.anti_affinity) == ("x", "port/TCP/80", ())


def test_a_term_for_each_of_thousands_of_hosts_is_within_the_limits():
    terms = [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [f"host-{n}"]}]}
        for n in range(5000)
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    (match,) = pending_constraints(pod(affinity={"nodeAffinity": required}), {}).nodes
    assert constraints.matches(match, {"fairhorn/node-id": "host-4999"})
    assert not constraints.matches(match, {"fairhorn/node-id": "host-5000"})
