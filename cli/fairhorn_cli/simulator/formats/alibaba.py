"""The pod and node lists of Alibaba's 2023 GPU cluster trace ("openb")."""

from collections.abc import Iterator

from fairhorn_contract.devices import WHOLE, Portion

from ..model import GPU, Job, Node
from .table import Layout, Row, Table
from .values import models, seconds, whole

PODS = Layout(
    required=("name", "cpu_milli", "memory_mib", "num_gpu", "creation_time", "deletion_time"),
    optional=("gpu_milli", "gpu_spec", "qos", "pod_phase", "scheduled_time"),
)
NODES = Layout(required=("sn", "cpu_milli", "memory_mib", "gpu"), optional=("model",))


def jobs(table: Table) -> Iterator[tuple[int, Job]]:
    for row in table.rows():
        created = row.value("creation_time", seconds, 0.0)
        started = row.value("scheduled_time", seconds, created)
        ended = row.value("deletion_time", seconds, 0.0)
        if ended < started:
            raise row.error("the pod was deleted before it started")
        job = Job(
            name=row.text("name"),
            submit=created,
            runtime=ended - started,
            resources=_resources(row, "num_gpu"),
            queue=row.text("qos").lower(),
            portion=_portion(row),
            gpu_models=models(row.text("gpu_spec")),
        )
        yield row.line, job


def nodes(table: Table) -> Iterator[tuple[int, Node]]:
    for row in table.rows():
        yield row.line, Node(row.text("sn"), _resources(row, "gpu"), gpu_model=row.text("model"))


def _resources(row: Row, gpu_column: str) -> dict[str, int]:
    amounts = {
        "vcore": row.value("cpu_milli", whole, 0),
        "memory": row.value("memory_mib", whole, 0) << 20,
        GPU: row.value(gpu_column, whole, 0),
    }
    return {name: amount for name, amount in amounts.items() if amount}


def _portion(row: Row) -> Portion | None:
    """`gpu_milli` says something only of a pod with one GPU."""
    if row.value("num_gpu", whole, 0) != 1:
        return None
    milli = row.value("gpu_milli", whole, WHOLE)
    return Portion(GPU, milli) if 0 < milli < WHOLE else None
