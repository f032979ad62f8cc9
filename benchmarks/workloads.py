"""Seeded clusters and demand for the service benchmarks."""

import json
import random
from dataclasses import dataclass, field, replace

from fairhorn_contract import tags

GIB = 1 << 30
NODE = {"vcore": 32_000, "memory": 128 * GIB, "pods": 110}
GPU_NODE = {**NODE, "gpu": 8}
ASKS_PER_JOB = 25


@dataclass(frozen=True)
class Job:
    id: str
    queue: str
    each: dict[str, int]
    count: int
    user: str = "user"
    tags: dict[str, str] = field(default_factory=dict)
    as_pods: bool = False


@dataclass(frozen=True)
class Workload:
    config: str
    nodes: int
    jobs: list[Job]
    # Submitted beforehand and never placed; they cost only what it takes to keep them waiting.
    bystanders: list[Job] = field(default_factory=list)


def configuration(queues: list[dict[str, object]], node_order: str = "fair") -> str:
    root = {"name": "root", "submitacl": "*", "queues": queues}
    return json.dumps(
        {"partitions": [{"name": "default", "nodesortpolicy": {"type": node_order}, "queues": [root]}]}
    )


def _request(vcore: int, memory: int) -> dict[str, int]:
    return {"vcore": vcore, "memory": memory, "pods": 1}


def pod_tags(app: str, number: int) -> dict[str, str]:
    """Those that the Kubernetes shim gives a Spark executor, but for its creation time."""
    labels = {
        "spark-app-selector": app,
        "spark-role": "executor",
        "spark-exec-id": str(number),
        "spark-version": "4.0.0",
    }
    tolerate = [
        {"key": f"node.kubernetes.io/{key}", "effect": "NoExecute"} for key in ("not-ready", "unreachable")
    ]
    return {
        tags.POD_NAMESPACE: "spark",
        tags.POD_NAME: f"{app}-exec-{number}",
        tags.GRACE_PERIOD: "30s",
        tags.CONSTRAINTS: json.dumps(
            {"version": 1, "labels": labels | {"@namespace": "spark"}, "tolerate": tolerate}
        ),
        **{tags.POD_LABEL_PREFIX + key: value for key, value in labels.items()},
    }


def flat(scale: float) -> Workload:
    """Two very large applications of one shape."""
    jobs = [Job(name, f"root.{name}", _request(1000, GIB), int(25_000 * scale)) for name in "ab"]
    return Workload(configuration([{"name": "a"}, {"name": "b"}]), int(5000 * scale), jobs)


def tenants(scale: float, *, limited: bool = False, shapes: int = 12) -> Workload:
    """Ten departments of twenty teams. Limits, if any, leave room for all that a team asks."""

    def caps(cores: int) -> dict[str, object]:
        most = {"vcore": int(cores * scale), "memory": f"{int(cores * scale * 4)}Gi"}
        per_user = [{"users": ["*"], "maxresources": most}]
        return {"resources": {"max": most}, "limits": per_user, "maxapplications": cores} if limited else {}

    fair = {"properties": {"application.sort.policy": "fair"}}
    teams = [{"name": f"t{team}", **fair, **caps(1200)} for team in range(20)]
    config = configuration([{"name": f"d{n}", "queues": teams, **caps(24_000)} for n in range(10)])
    rng = random.Random(7)
    requests = [_request(rng.randrange(250, 4000), rng.randrange(512, 8192) << 20) for _ in range(shapes)]
    jobs = [
        Job(f"job{n}", f"root.d{n % 10}.t{n // 10 % 20}", requests[n % shapes], ASKS_PER_JOB, f"user{n % 7}")
        for n in range(int(2000 * scale))
    ]
    rng.shuffle(jobs)
    return Workload(config, int(5000 * scale), jobs)


def as_pods(workload: Workload) -> Workload:
    return replace(workload, jobs=[replace(job, as_pods=True) for job in workload.jobs])


def with_waiting_gangs(workload: Workload, count: int = 500) -> Workload:
    """Adds gangs of many sizes, each of which needs more GPUs than the one GPU node has."""
    gangs = [
        Job(f"gang{n}", workload.jobs[n].queue, {**_request(1000, GIB), "gpu": 1 + n % 4}, 9 + n % 23)
        for n in range(count)
    ]
    return replace(
        workload, bystanders=[replace(job, tags={"fairhorn/gang-min": str(job.count)}) for job in gangs]
    )


def crowded(workload: Workload) -> Workload:
    """A tenth of the nodes, so that most asks wait."""
    return replace(workload, nodes=workload.nodes // 10)
