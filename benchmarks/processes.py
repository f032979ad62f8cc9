"""Child processes, and what they have cost. Linux only."""

import os
import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Child:
    def __init__(self, pid: int) -> None:
        self._proc = Path("/proc", str(pid))

    def cpu_seconds(self) -> float:
        user, system = (self._proc / "stat").read_text().rsplit(") ", 1)[1].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def loop_seconds(self) -> float:
        """The CPU time of its main thread alone."""
        return int((self._proc / "schedstat").read_text().split()[0]) / 1e9

    def peak_mib(self) -> int:
        (kib,) = re.findall(r"VmHWM:\s*(\d+)", (self._proc / "status").read_text())
        return int(kib) >> 10


@contextmanager
def child(*command: object) -> Iterator[Child]:
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield Child(process.pid)
        finally:
            process.kill()


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"
