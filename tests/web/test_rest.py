"""What the REST API says of the cluster. Each reply is also checked against the schema."""

import time
from unittest.mock import ANY

import pytest

from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler.policy import lifecycle
from fairhorn_server.web.records import recorder
from tests.server.harness import app, ask, config, eventually, node, release, resource
from tests.web.harness import PARTITION, machine, tell

NO_PRIORITY = -2147483648


async def test_clusters_and_partitions(cluster, http):
    assert await http.get("/ws/v1/clusters", "[Cluster]") == [
        {
            "startTime": ANY,
            "rmBuildInformation": [{"rmId": "rm", "version": "1.2"}],
            "partition": name,
            "clusterName": "kubernetes",
        }
        for name in ("default", "spare")
    ]
    default, spare = await http.get("/ws/v1/partitions", "[Partition]")
    assert default == {
        "clusterId": "rm",
        "name": "default",
        "state": "Active",
        "lastStateTransitionTime": ANY,
        "totalNodes": 2,
        "totalContainers": 4,
        "preemptionEnabled": True,
        "quotaPreemptionEnabled": True,
        "capacity": {
            "capacity": {"memory": 1000, "slots": 14},
            "usedCapacity": {"slots": 5},
            "utilization": {"slots": 35},
        },
        "nodeSortingPolicy": {"type": "binpacking", "resourceWeights": {"slots": 2.5}},
        "applications": {"New": 1, "Running": 2, "Rejected": 1, "total": 4},
    }
    assert (spare["capacity"], spare["applications"]) == ({}, {"total": 0})


async def test_a_queue(cluster, http):
    assert await http.get(f"{PARTITION}/queue/ROOT.a", "Queue") == {
        "queuename": "root.a",
        "partition": "",
        "parent": "root",
        "status": "Active",
        "isLeaf": True,
        "isManaged": True,
        "maxResource": {"memory": 2**30, "slots": 6},
        "guaranteedResource": {"slots": 2},
        "allocatedResource": {"slots": 3},
        "pendingResource": {"slots": 7},
        "headroom": {"memory": 1000, "slots": 3},
        "absUsedCapacity": {"slots": 50},
        "properties": {"preemption.delay": "1m", "preemption.policy": "fence", "priority.offset": "7"},
        "maxRunningApps": 5,
        "runningApps": 1,
        "sortingPolicy": "fifo",
        "prioritySorting": True,
        "isPriorityFence": False,
        "preemptionEnabled": True,
        "isPreemptionFence": True,
        "currentPriority": 5,
        "priorityOffset": 7,
        "preemptionDelay": "1m0s",
        "quotaPreemptionDelay": "0s",
    }


async def test_the_queue_tree(cluster, http):
    root = await http.get(f"{PARTITION}/queues", "Queue")
    assert (root["partition"], root["maxResource"], root["runningApps"]) == (
        "default",
        {"memory": 1000, "slots": 14},
        2,
    )
    assert (
        root["childNames"]
        == [q["queuename"] for q in root["children"]]
        == ["root.a", "root.gangs", "root.teams"]
    )
    teams = root["children"][2]
    assert (teams["partition"], teams["currentPriority"], teams["sortingPolicy"]) == ("", NO_PRIORITY, "fair")
    assert teams["template"] == {
        "maxApplications": 2,
        "maxResource": {"slots": 3},
        "guaranteedResource": {"slots": 1},
        "properties": {"application.sort.policy": "fair"},
    }
    assert await http.get(f"{PARTITION}/queue/root.teams?subtree", "Queue") == teams
    assert "children" not in await http.get(f"{PARTITION}/queue/root.teams", "Queue")
    made = await http.get(f"{PARTITION}/queue/root.teams.x%252Fy", "Queue")
    assert [made] == teams["children"] and not made["isManaged"]


async def test_an_application(cluster, http):
    web = await http.get(f"{PARTITION}/application/web", "App")
    common = {"applicationId": "web", "requestTime": ANY}
    placed = {**common, "nodeId": "n1", "allocationTime": ANY, "allocationDelay": ANY}
    assert web == {
        "applicationID": "web",
        "partition": "default",
        "queueName": "root.a",
        "applicationState": "Running",
        "user": "ann",
        "groups": ["dev"],
        "submissionTime": 1700000000 * 10**9,
        "startTime": pytest.approx(time.time() * 1000, abs=600_000),
        "usedResource": {"slots": 3},
        "maxUsedResource": {"slots": 4},
        "pendingResource": {"slots": 7},
        "maxRequestPriority": -2,
        "stateLog": [{"time": ANY, "applicationState": state} for state in ("Accepted", "Running")],
        "resourceHistory": {"resourceUsage": {"large": {"slots": ANY}}},
        "requests": [
            {
                **common,
                "allocationKey": "big",
                "allocationTags": {"yunikorn.apache.org/requiredNode": "n1"},
                "resource": {"slots": 7},
                "priority": "-2",
                "requiredNodeId": "n1",
                "schedulingAttempted": True,
                "allocationLog": [{"message": ANY, "lastOccurrence": ANY, "count": 1}],
            }
        ],
        "allocations": [
            {
                **placed,
                "allocationKey": "w1",
                "allocationTags": {"creationTime": "1700000000"},
                "resource": {"slots": 1},
                "priority": "0",
            },
            {
                **placed,
                "allocationKey": "w2",
                "allocationTags": {"kubernetes.io/meta/podName": "pod-1"},
                "resource": {"slots": 2},
                "priority": "3",
                "originator": True,
            },
        ],
    }
    assert "root.a" in web["requests"][0]["allocationLog"][0]["message"]
    old = web["allocations"][0]
    assert old["requestTime"] == 1700000000 * 10**9 == old["allocationTime"] - old["allocationDelay"]
    assert old["allocationTime"] == pytest.approx(time.time_ns(), abs=600 * 10**9)


async def test_a_gang(cluster, http):
    gang = await http.get(f"{PARTITION}/queue/root.gangs/application/gang", "App")
    real, placeholder = gang["allocations"]
    assert gang["usedResource"] == {"slots": 1}
    assert gang["placeholderData"] == [
        {"taskGroupName": "workers", "count": 2, "replaced": 1, "minResource": {"slots": 1}}
    ]
    assert list(gang["resourceHistory"]) == ["placeholderResource"]
    assert real["placeholderUsed"] and placeholder["placeholder"]
    assert real["requestTime"] == placeholder["requestTime"]


async def test_lists_of_applications(cluster, http):
    async def ids(path):
        return [each["applicationID"] for each in await http.get(f"{PARTITION}/{path}", "[App]")]

    assert await ids("applications/active") == ["gang", "idle", "web"]
    assert await ids("applications/ACTIVE?status=Running") == ["gang", "web"]
    assert await ids("applications/rejected?status=ignored") == ["lost"]
    assert await ids("applications/completed") == await ids("queue/root/applications") == []
    assert await ids("queue/root.a/applications") == await ids("queue/root.a/applications/active") == ["web"]
    assert await ids("queue/root.a/applications/active?status=new") == []
    listed = (await http.get(f"{PARTITION}/queue/root.a/applications"))[0]
    assert listed["requests"][0]["allocationLog"]
    idle = await http.get(f"{PARTITION}/application/idle", "App")
    assert (idle["startTime"], idle["maxRequestPriority"]) == (-62135596800000, NO_PRIORITY)
    assert "stateLog" not in idle
    (lost,) = await http.get(f"{PARTITION}/applications/rejected")
    assert (lost["queueName"], lost["applicationState"]) == ("", "Rejected")
    assert "root.a.below" in lost["rejectedMessage"]


async def test_completed_applications_include_the_failed(rm, http, monkeypatch):
    monkeypatch.setattr(lifecycle, "COMPLETING_SECONDS", 0.01)
    await rm.start()
    hard = {
        "placeholderAsk": resource(slots=2),
        "executionTimeoutMilliSeconds": 1,
        "gangSchedulingStyle": "Hard",
    }
    await rm.add(apps=[app("gang", **hard)])
    await tell(rm.allocations, allocations=[ask("k")])
    await tell(rm.allocations, release=[release("k")])
    await tell(
        rm.allocations, allocations=[ask(k, "gang", placeholder=True, taskGroupName="t") for k in "pq"]
    )

    async def both():
        apps = await http.get(f"{PARTITION}/applications/completed", "[App]")
        return len(apps) == 2 and apps

    done, failed = await eventually(both)
    assert (done["applicationState"], failed["applicationState"]) == ("Completed", "Failed")
    assert done["finishedTime"] > done["submissionTime"]
    assert done["maxUsedResource"] == {"slots": 1}
    assert done["resourceHistory"] == {"resourceUsage": {"UNKNOWN": {"slots": ANY}}}
    assert await http.refusal(f"{PARTITION}/application/app") == (404, "Application not found")
    metrics = await http.metrics()
    for state in ("completed", "failed"):
        assert metrics["yunikorn_scheduler_application_total", state] == 1
        assert (
            metrics["yunikorn_queue_app_total", "root.a", state]
            == metrics["yunikorn_queue_app", "root.a", state]
            == 1
        )
    assert metrics["yunikorn_queue_app", "root.a", "running"] == 0
    details = {event.get("eventChangeDetail") for event in await http.events()}
    assert details >= {102, 207, 208, 209, 210}


async def test_preemption_in_progress(rm, http):
    owed = {"name": "b", "resources": {"guaranteed": {"slots": 1}}, "properties": {"preemption.delay": "1ms"}}
    await rm.start(text=config("a", owed))
    await rm.add(apps=[app("owed", "root.b")])
    policy = si.PreemptionPolicy(allowPreemptSelf=True, allowPreemptOther=True)
    await tell(rm.allocations, allocations=[ask("victim", preemptionPolicy=policy)])
    await tell(rm.allocations, allocations=[ask("claim", "owed", preemptionPolicy=policy)])

    async def preempting():
        return (await http.get(f"{PARTITION}/queue/root.a", "Queue")).get("preemptingResource")

    assert await eventually(preempting) == {"slots": 1}
    victim, claimant = await http.get(f"{PARTITION}/applications/active", "[App]")
    assert victim["allocations"][0]["preempted"] and list(victim["resourceHistory"]) == ["preemptedResource"]
    assert claimant["requests"][0]["triggeredPreemption"]
    assert (claimant["hasReserved"], claimant["reservations"]) == (True, ["claim"])
    held = await http.get(f"{PARTITION}/node/n1", "Node")
    assert (held["isReserved"], held["reservations"]) == (True, ["claim"])
    assert (await http.get(f"{PARTITION}/queue/root.b", "Queue"))["allocatingAcceptedApps"] == ["owed"]
    assert 501 in [event.get("eventChangeDetail") for event in await http.events()]


async def test_nodes(cluster, http):
    first, second = await http.get(f"{PARTITION}/nodes", "[Node]")
    assert await http.get(f"{PARTITION}/node/n1", "Node") == first
    assert [each["allocationKey"] for each in first.pop("allocations")] == ["g1", "p2", "w1", "w2"]
    assert first == {
        "nodeID": "n1",
        "hostName": "host1",
        "rackName": "rack1",
        "attributes": {
            "si/hostname": "host1",
            "si/instance-type": "large",
            "si/node-partition": "[rm]default",
            "si/rackname": "rack1",
        },
        "capacity": {"memory": 1000, "slots": 10},
        "allocated": {"slots": 5},
        "occupied": {"slots": 1},
        "available": {"memory": 1000, "slots": 4},
        "utilized": {"slots": 50},
        "schedulable": True,
        "isReserved": False,
        "foreignAllocations": [
            {
                "allocationKey": "other",
                "nodeId": "n1",
                "allocationTags": {"foreign": "default"},
                "resource": {"slots": 1},
                "priority": "0",
                "allocationTime": ANY,
                "preemptable": True,
            }
        ],
    }
    assert (second["nodeID"], second["schedulable"]) == ("n2", False)


async def test_utilization_buckets_take_an_overcommitted_node(rm, http):
    await rm.register()
    used = {"none": 0, "tenth": 10, "more": 11, "full": 100, "over": 150}
    await rm.add([node(name, 100) for name in used], [app()])
    await tell(rm.allocations, allocations=[ask(name, slots=n, nodeID=name) for name, n in used.items() if n])
    (partition,) = await http.get("/ws/v1/scheduler/node-utilizations", "[Utilization]")
    (slots,) = partition["utilizations"]
    assert (partition["clusterId"], partition["partition"], slots["type"]) == ("rm", "default", "slots")
    assert slots["utilization"] == [
        {"bucketName": "0-10%", "numOfNodes": 2, "nodeNames": ["none", "tenth"]},
        {"bucketName": "10-20%", "numOfNodes": 1, "nodeNames": ["more"]},
        *({"bucketName": f"{low}-{low + 10}%"} for low in range(20, 90, 10)),
        {"bucketName": "90-100%", "numOfNodes": 2, "nodeNames": ["full", "over"]},
    ]


async def test_sums_past_64_bits_and_long_lists_stay_valid(rm, http):
    await rm.register()
    await rm.add([node(name, 2**63 - 1) for name in "ab"], [app("{a/b} c")])
    await tell(
        rm.allocations, allocations=[ask(f"k{n:03}", "{a/b} c", nodeID="a") for n in reversed(range(100))]
    )
    (partition,) = await http.get("/ws/v1/partitions", "[Partition]")
    assert partition["capacity"]["capacity"] == {"slots": 2**63 - 1}
    for path, kind in (("application/%7Ba%2Fb%7D%20c", "App"), ("node/a", "Node")):
        listed = (await http.get(f"{PARTITION}/{path}", kind))["allocations"]
        assert [each["allocationKey"] for each in listed] == [f"k{n:03}" for n in range(100)]


async def test_an_unlimited_node(rm, http):
    await rm.register()
    await rm.add([machine("all", {}, **{"yunikorn.apache.org/nodeType": "unlimited"})], [app()])
    await tell(rm.allocations, allocations=[ask("k", slots=5)])
    (only,) = await http.get(f"{PARTITION}/nodes", "[Node]")
    assert only["allocated"] == {"slots": 5} and "available" not in only
    assert (await http.get("/ws/v1/scheduler/healthcheck"))["Healthy"]
    assert await http.get("/ws/v1/scheduler/node-utilizations") == [
        {"clusterId": "rm", "partition": "default"}
    ]


async def test_placement_rules(cluster, http):
    recovery = {"name": "recovery", "parameters": {"queue": "root.@recovery@"}}
    assert await http.get(f"{PARTITION}/placementrules", "[Rule]") == [
        {"name": "provided", "parameters": {"create": "true"}},
        {
            "name": "tag",
            "parameters": {"create": "true", "tagName": "team"},
            "filter": {"type": "deny", "userList": ["eve", "mallory"], "groupExp": "^guest.*"},
            "parentRule": {
                "name": "fixed",
                "parameters": {"create": "false", "qualified": "true", "queue": "root.teams"},
                "filter": {"type": "allow", "userExp": "^a.*", "groupList": ["dev", "ops"]},
            },
        },
        recovery,
    ]
    implicit = {"name": "provided", "parameters": {"create": "false"}}
    assert await http.get("/ws/v1/partition/spare/placementrules") == [implicit, recovery]


async def test_usage_is_by_partition(cluster, http):
    def tree(**limits):
        used = {"resourceUsage": {"slots": 3}, "runningApplications": ["web"]}
        return {"queuePath": "root", **used, "children": [{"queuePath": "root.a", **used, **limits}]}

    ann, bob, service = await http.get(f"{PARTITION}/usage/users", "[UserUsage]")
    assert ann == {
        "userName": "ann",
        "groups": {"web": "dev"},
        "queues": tree(maxResources={"slots": 5}, maxApplications=3),
    }
    assert await http.get(f"{PARTITION}/usage/user/bob") == bob
    assert await http.get(f"{PARTITION}/usage/user/svc%252Fci") == service
    dev = {"groupName": "dev", "applications": ["web"], "queues": tree(maxResources={"slots": 6})}
    assert await http.get(f"{PARTITION}/usage/groups", "[GroupUsage]") == [dev]
    assert await http.get(f"{PARTITION}/usage/group/dev") == dev
    assert await http.get("/ws/v1/partition/spare/usage/users") == []


async def test_history_is_sampled_and_bounded(serve, connect, client_of, monkeypatch):
    monkeypatch.setattr(recorder, "_SAMPLE_SECONDS", 0.01)
    monkeypatch.setattr(recorder, "_SAMPLES", 3)
    server = await serve(http="127.0.0.1:0")
    http, rm = await client_of(server), await connect(server.grpc_address).start(slots=2)
    await tell(rm.allocations, allocations=[ask("a"), ask("b")])

    async def settled():
        samples = await http.get("/ws/v1/history/containers", "[ContainerSample]")
        return [each["totalContainers"] for each in samples] == ["2"] * 3

    await eventually(settled)
    apps = await http.get("/ws/v1/history/apps", "[AppSample]")
    assert [each["totalApplications"] for each in apps] == ["1"] * 3
    assert apps[0]["timestamp"] < apps[1]["timestamp"] < apps[2]["timestamp"]


async def test_the_state_dump(cluster, http):
    stream = await http.stream()
    dump = await http.get("/debug/fullstatedump", "StateDump")
    assert [each["applicationID"] for each in dump["applications"]] == ["gang", "idle", "web", "lost"]
    assert dump["partitions"] == await http.get("/ws/v1/partitions")
    assert dump["clusterInfo"] == await http.get("/ws/v1/clusters")
    assert dump["queues"][0] == await http.get(f"{PARTITION}/queues")
    nodes = await http.get(f"{PARTITION}/nodes")
    assert dump["nodes"] == [{"partitionName": "default", "nodesInfo": nodes}, {"partitionName": "spare"}]
    assert dump["placementRules"][0]["rules"] == await http.get(f"{PARTITION}/placementrules")
    assert dump["config"] == await http.get("/ws/v1/config", headers={"Accept": "application/json"})
    assert [each["Name"] for each in dump["eventStreams"]] == ["127.0.0.1"]
    assert '{\n  "timestamp": ' in await (await http.fetch("/debug/fullstatedump")).text()
    assert "keep_history" in await (await http.fetch("/debug/stack")).text()
    stream.close()


async def test_before_any_registration(http):
    assert await http.get("/ws/v1/clusters") == await http.get("/ws/v1/partitions") == []
    assert await http.get("/ws/v1/history/apps") == []
    assert await http.get("/ws/v1/scheduler/node-utilizations") is None
    assert await http.events() is None
    assert (await http.get("/ws/v1/scheduler/healthcheck", "Health"))["Healthy"]
    assert "name: default" in await (await http.fetch("/ws/v1/config")).text()
    await http.get("/debug/fullstatedump", "StateDump")
