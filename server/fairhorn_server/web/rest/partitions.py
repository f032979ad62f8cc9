"""Clusters, partitions, placement rules and history."""

from fairhorn_scheduler import RECOVERY_QUEUE, PartitionReader
from fairhorn_scheduler.config import PlacementRule, RuleFilter, is_full_path

from ...driver.manager import ResourceManager
from ..encoding import Fields, amounts, nanoseconds, percentages, present
from ..records.recorder import Recorder
from ..scope import Scope


def cluster(started_at: float, rm: ResourceManager, partition: PartitionReader) -> Fields:
    return {
        "startTime": nanoseconds(started_at),
        "rmBuildInformation": [dict(sorted({**rm.registration.build_info, "rmId": rm.id}.items()))],
        "partition": partition.name,
        "clusterName": "kubernetes",
    }


def summary(rm: ResourceManager, partition: PartitionReader) -> Fields:
    view = partition.summary()
    config, capacity, used, states = view.config, view.capacity, view.allocated, view.applications
    return {
        "clusterId": rm.id,
        "name": partition.name,
        "capacity": present(
            capacity=amounts(capacity), usedCapacity=amounts(used), utilization=percentages(used, capacity)
        ),
        "nodeSortingPolicy": present(
            type=config.node_sort, resourceWeights=dict(sorted(config.resource_weights.items()))
        ),
        "preemptionEnabled": config.preemption_enabled,
        "quotaPreemptionEnabled": config.quota_preemption_enabled,
        **present(
            state="Active",
            lastStateTransitionTime=nanoseconds(rm.registered_at),
            totalNodes=view.nodes,
            totalContainers=view.allocations,
            applications={state.value: n for state, n in sorted(states.items())}
            | {"total": sum(states.values())},
        ),
    }


def placement_rules(partition: PartitionReader) -> list[Fields]:
    rules = partition.summary().config.placement_rules or (PlacementRule("provided"),)
    return [*map(_rule, rules), {"name": "recovery", "parameters": {"queue": RECOVERY_QUEUE}}]


def application_history(recorder: Recorder, scope: Scope) -> list[Fields]:
    return _history(recorder, scope, "totalApplications", "running_applications")


def container_history(recorder: Recorder, scope: Scope) -> list[Fields]:
    return _history(recorder, scope, "totalContainers", "allocations")


def _history(recorder: Recorder, scope: Scope, name: str, figure: str) -> list[Fields]:
    rm_ids = scope.key
    return [
        {
            "timestamp": nanoseconds(at),
            name: str(sum(getattr(samples[rm_id], figure) for rm_id in rm_ids if rm_id in samples)),
        }
        for at, samples in recorder.history
    ]


def _rule(rule: PlacementRule) -> Fields:
    parameters = {"create": str(rule.create).lower()}
    if rule.name == "fixed":
        parameters |= {"qualified": str(is_full_path(rule.value)).lower(), "queue": rule.value}
    elif rule.name == "tag":
        parameters["tagName"] = rule.value
    return present(
        name=rule.name,
        parameters=parameters,
        filter=rule.filter and _filter(rule.filter),
        parentRule=rule.parent and _rule(rule.parent),
    )


def _filter(rule_filter: RuleFilter) -> Fields:
    return present(
        type="deny" if rule_filter.deny else "allow",
        userList=rule_filter.users,
        groupList=rule_filter.groups,
        userExp=rule_filter.user_pattern,
        groupExp=rule_filter.group_pattern,
    )
