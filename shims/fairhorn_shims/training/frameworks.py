"""What TensorFlow and PyTorch each need in a replica, and when each counts a job as done."""

import json
from abc import ABC, abstractmethod
from collections.abc import Set
from typing import Annotated, ClassVar, Literal

import msgspec

from fairhorn_shims.kubeapi import Resource, Struct

from .objects import Job, Json
from .settings import TrainingSettings
from .spec import Count, InvalidJob, JobSpec, Kind, Port, Role, read, read_spec


class Framework(ABC):
    """One valid job. The constructor raises InvalidJob."""

    kind: ClassVar[Kind]

    def __init__(self, job: Job, settings: TrainingSettings) -> None:
        self.spec: JobSpec = read_spec(job, self.kind)
        self.settings = settings

    @abstractmethod
    def prepare(self, pod_spec: Json, role: Role, index: int) -> None:
        """Add what the replica needs to find its peers."""

    @abstractmethod
    def workers_done(self, succeeded: list[bool]) -> bool:
        """Whether a job with no leader has succeeded, given which of its workers have."""

    @abstractmethod
    def goes_on_without(self, role: Role) -> bool:
        """Whether the other replicas can keep running while one of this role is replaced."""

    @property
    def leading_pod(self) -> str | None:
        return self.spec.leader.pod_names[0] if self.spec.leader else None

    @property
    def deciding_role(self) -> Role:
        roles = self.spec.roles
        return self.spec.leader or roles.get("Worker") or next(iter(roles.values()))

    def has_succeeded(self, succeeded: Set[str]) -> bool:
        outcomes = [name in succeeded for name in self.deciding_role.pod_names]
        return self.workers_done(outcomes) if self.deciding_role.type == "Worker" else all(outcomes)


class _TensorFlowOptions(Struct):
    success_policy: Literal["", "AllWorkers"] = ""
    enable_dynamic_worker: bool = False


class TensorFlow(Framework):
    kind = Kind(
        resource=Resource("kubeflow.org", "v1", "tfjobs", "TFJob"),
        replicas_field="tfReplicaSpecs",
        leaders=("Chief", "Master"),
        followers=("PS", "Worker", "Evaluator"),
        container="tensorflow",
        port_name="tfjob-port",
        port=2222,
        restart_policy="Never",
    )

    def __init__(self, job: Job, settings: TrainingSettings) -> None:
        super().__init__(job, settings)
        self._options = read(job.spec, _TensorFlowOptions, "spec")

    @property
    def leading_pod(self) -> str:
        return self.deciding_role.pod_names[0]

    def workers_done(self, succeeded: list[bool]) -> bool:
        return all(succeeded) if self._options.success_policy == "AllWorkers" else succeeded[0]

    def goes_on_without(self, role: Role) -> bool:
        if role.type == "Worker":  # with no parameter server, the workers take each step together
            return "PS" in self.spec.roles or self._options.enable_dynamic_worker
        return role.type == "Evaluator"

    def prepare(self, pod_spec: Json, role: Role, index: int) -> None:
        if self.spec.size == 1:
            return
        domain = f"{self.spec.job.metadata.namespace}.svc.{self.settings.cluster_domain.strip('.')}".rstrip(
            "."
        )
        cluster = {
            each.label: [f"{name}.{domain}:{each.port}" for name in each.pod_names]
            for each in self.spec.roles.values()
        }
        task = {"type": role.label, "index": index}
        config: Json = {"cluster": cluster, "task": task, "environment": "cloud"}
        if self._options.enable_dynamic_worker:
            # Workers come and go, so nobody is told of any worker but itself.
            seen: Json = {label: hosts for label, hosts in cluster.items() if label in ("ps", role.label)}
            if role.type == "Worker":
                seen["worker"] = {str(index): cluster["worker"][index]}
            config = {"cluster": seen, "task": task}
        main = next(
            container for container in pod_spec["containers"] if container["name"] == self.kind.container
        )
        _add_environment(main, {"TF_CONFIG": json.dumps(config, separators=(",", ":"))})


class _Setting(Struct):
    key: str
    value: str = ""


class _ElasticPolicy(Struct):
    min_replicas: Count | None = None
    max_replicas: Count | None = None
    max_restarts: Count | None = None
    n_proc_per_node: Count | None = None
    rdzv_backend: str = "c10d"
    rdzv_host: str = ""
    rdzv_port: Port | None = None
    rdzv_id: str | None = None
    rdzv_conf: tuple[_Setting, ...] = ()
    standalone: bool = False


class _PyTorchOptions(Struct):
    nproc_per_node: (
        Annotated[int, msgspec.Meta(ge=1)]
        | Annotated[str, msgspec.Meta(pattern=r"^(auto|cpu|gpu|xpu|[1-9][0-9]{0,8})$")]
        | None
    ) = None
    elastic_policy: _ElasticPolicy | None = None


# Bounded, so that a master that never comes up shows as restarts and counts towards backoffLimit.
_WAIT_FOR_NAME = 'for try in $(seq 150); do getent hosts "$0" && exit 0; sleep 2; done; echo "no $0"; exit 1'


class PyTorch(Framework):
    kind = Kind(
        resource=Resource("kubeflow.org", "v1", "pytorchjobs", "PyTorchJob"),
        replicas_field="pytorchReplicaSpecs",
        leaders=("Master",),
        followers=("Worker",),
        container="pytorch",
        port_name="pytorchjob-port",
        port=23456,
        restart_policy="OnFailure",
    )

    def __init__(self, job: Job, settings: TrainingSettings) -> None:
        super().__init__(job, settings)
        self._options = read(job.spec, _PyTorchOptions, "spec")
        elastic = self._options.elastic_policy
        if (
            elastic
            and elastic.max_replicas is not None
            and (elastic.min_replicas or 0) > elastic.max_replicas
        ):
            raise InvalidJob("spec.elasticPolicy.minReplicas", "it is more than maxReplicas")

    def workers_done(self, succeeded: list[bool]) -> bool:
        return any(succeeded) if self._options.elastic_policy else all(succeeded)

    def goes_on_without(self, role: Role) -> bool:
        return self._options.elastic_policy is not None

    def prepare(self, pod_spec: Json, role: Role, index: int) -> None:
        master, elastic = self.spec.leader, self._options.elastic_policy
        processes = str(self._options.nproc_per_node or (elastic and elastic.n_proc_per_node) or "auto")
        variables = {"PYTHONUNBUFFERED": 1, "PET_NPROC_PER_NODE": processes, "PET_NNODES": self.spec.size}
        if master or not elastic:
            first = self.deciding_role  # with no master, the workers meet at worker 0
            address, rank = first.pod_names[0], index if role is first else index + 1
            variables |= {
                "MASTER_ADDR": address,
                "MASTER_PORT": first.port,
                "WORLD_SIZE": self.spec.size * (int(processes) if processes.isdecimal() else 1),
                "RANK": rank,
                "PET_MASTER_ADDR": address,
                "PET_MASTER_PORT": first.port,
                "PET_NODE_RANK": rank,
            }
        if elastic:
            variables |= self._rendezvous(elastic)
        for container in pod_spec["containers"]:
            _add_environment(container, {name: str(value) for name, value in variables.items()})
        if master and role is not master and self.settings.init_image:
            pod_spec.setdefault("initContainers", []).append(self._waiter(master.pod_names[0]))

    def _rendezvous(self, policy: _ElasticPolicy) -> Json:
        host = self.spec.roles.get("Worker") or self.deciding_role
        fewest = policy.min_replicas or policy.max_replicas or len(host.pod_names)
        variables = {
            "PET_NNODES": f"{fewest}:{policy.max_replicas or fewest}",
            "PET_RDZV_ENDPOINT": f"{policy.rdzv_host or host.pod_names[0]}:{policy.rdzv_port or host.port}",
            "PET_RDZV_BACKEND": policy.rdzv_backend,
            "PET_RDZV_ID": policy.rdzv_id,
            "PET_RDZV_CONF": ",".join(f"{each.key}={each.value}" for each in policy.rdzv_conf) or None,
            "PET_MAX_RESTARTS": policy.max_restarts,
            "PET_STANDALONE": 1 if policy.standalone else None,
        }
        return {name: value for name, value in variables.items() if value is not None}

    def _waiter(self, master: str) -> Json:
        return {
            "name": "init-pytorch",
            "image": self.settings.init_image,
            "command": ["sh", "-c", _WAIT_FOR_NAME, master],
            "resources": {
                "requests": {"cpu": "50m", "memory": "10Mi"},
                "limits": {"cpu": "100m", "memory": "20Mi"},
            },
            # Enough for a namespace that enforces the restricted Pod Security Standard.
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 65534,
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }


FRAMEWORKS: tuple[type[Framework], ...] = (TensorFlow, PyTorch)


def _add_environment(container: Json, variables: dict[str, str]) -> None:
    """Ours go first, so that the user's can refer to them as `$(RANK)`; one that the user sets stays."""
    own = container.get("env", [])
    taken = {variable["name"] for variable in own}
    container["env"] = [{"name": n, "value": value} for n, value in variables.items() if n not in taken] + own
