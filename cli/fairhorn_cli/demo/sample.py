"""The demo's cluster, its queues and the jobs that arrive."""

import json
from dataclasses import dataclass

from fairhorn_contract.tags import FRACTION, GANG_MIN, MAX_RUNTIME, TOPOLOGY
from fairhorn_shims.client import Allocation, Application, Node

GPU = "nvidia.com/gpu"
_GI = 2**30

QUEUES = """\
partitions:
  - name: default
    nodesortpolicy: {type: gpupacking}
    queues:
      - name: root
        submitacl: "*"
        queues:
          - name: analytics
            resources:
              guaranteed: {vcore: 64}
          - name: research
            queues:
              - name: language
                resources:
                  guaranteed: {nvidia.com/gpu: 16}
              - name: vision
                resources:
                  guaranteed: {nvidia.com/gpu: 8}
              - name: speech
                properties:
                  fairhorn.budget: nvidia.com/gpu=20h
                  fairhorn.budget.period: month
          - name: students
            resources:
              max: {nvidia.com/gpu: 2}
"""


def _resources(cores: int, gibibytes: int, gpus: int = 0) -> dict[str, int]:
    return {"vcore": cores * 1000, "memory": gibibytes * _GI} | ({GPU: gpus} if gpus else {})


NODES = [
    *(Node(f"cpu-{number}", _resources(32, 128)) for number in (1, 2)),
    *(Node(f"gpu-{number}", _resources(64, 512, gpus=8)) for number in (1, 2, 3)),
    *(
        Node(f"rack-{rack}-{number}", _resources(8, 32, gpus=1), attributes={"rack": rack})
        for rack, size in (("a", 1), ("b", 3))
        for number in range(1, size + 1)
    ),
]


@dataclass(frozen=True)
class Job:
    name: str
    user: str
    queue: str
    tasks: int
    each: dict[str, int]
    runtime: str = ""
    gang: bool = False
    in_one: str = ""  # the node attribute that all its tasks must share
    part_of_a_gpu: float = 0.0

    def application(self) -> Application:
        tags = {GANG_MIN: str(self.tasks)} if self.gang else {}
        if self.in_one:
            tags[TOPOLOGY] = json.dumps({"levels": [self.in_one], "required": self.in_one})
        return Application(self.name, queue=self.queue, user=self.user, tags=tags)

    def asks(self) -> list[Allocation]:
        tags = {MAX_RUNTIME: self.runtime} if self.runtime else {}
        if self.part_of_a_gpu:
            tags[FRACTION] = f"{GPU}={self.part_of_a_gpu}"
        return [Allocation(self.name, f"{self.name}-{n}", self.each, tags=tags) for n in range(self.tasks)]


JOBS = [
    Job("nightly-etl", "etl", "root.analytics", 6, _resources(8, 32), "1h"),
    Job(
        "asr", "speech", "root.research.speech", 3, _resources(4, 16, gpus=1), "4h", gang=True, in_one="rack"
    ),
    Job("asr-rerun", "speech", "root.research.speech", 1, _resources(4, 16, gpus=1), "12h"),
    Job("notebooks", "etl", "root.analytics", 4, _resources(2, 8, gpus=1), "1h", part_of_a_gpu=0.25),
    Job("finetune", "vision", "root.research.vision", 3, _resources(8, 64, gpus=4), "2h"),
    Job("homework", "student", "root.students", 3, _resources(2, 8, gpus=1), "45m"),
    Job("pretrain", "language", "root.research.language", 3, _resources(32, 256, gpus=8), "12h", gang=True),
    Job("quick-eval", "vision", "root.research.vision", 1, _resources(4, 32, gpus=2), "20m"),
    Job("debug", "vision", "root.research.vision", 1, _resources(4, 32, gpus=2)),
]
