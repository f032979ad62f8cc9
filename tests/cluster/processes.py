"""Finding and running programs."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess

import pytest

from tests.cluster.waiting import eventually

LOOPBACK = "127.0.0.1"

_PACKAGES = "etcd kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm grpcurl prometheus"


def find_program(name):
    """Its path. Without it the test is skipped, or in CI fails."""
    found = shutil.which(name, path=os.environ.get("KUBEBUILDER_ASSETS", "")) or shutil.which(name)
    if found:
        return found
    problem = (
        f"{name} is neither on PATH nor in KUBEBUILDER_ASSETS. To get it: "
        f"micromamba create -p ~/kube -c conda-forge {_PACKAGES}; export KUBEBUILDER_ASSETS=~/kube/bin"
    )
    if os.environ.get("CI"):
        pytest.fail(problem, pytrace=False)
    pytest.skip(problem)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def free_address():
    return f"{LOOPBACK}:{free_ports(1)[0]}"


def clean_environment():
    """Ours, less whatever could lead a child to a cluster or a proxy of the developer's."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("KUBE", "ETCD_", "FAIRHORN_", "HELM_", "OTEL_"))
        and not name.upper().endswith("_PROXY")
    }


class Process:
    """A child with its output in a file."""

    def __init__(self, command, log, env=None):
        self.command = [str(word) for word in command]
        self._log = log
        # Where it can, the kernel ends the child if the test run is killed outright.
        guard = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                guard + self.command,
                env=clean_environment() | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.pid = self._child.pid

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def exit_code(self):
        """None while it runs."""
        return self._child.poll()

    def signal(self, number):
        self._child.send_signal(number)

    def kill(self):
        self._child.kill()
        self._child.wait()

    async def exited(self):
        await eventually(lambda: self.exit_code is not None)
        return self.exit_code

    async def stop(self):
        """SIGTERM; returns the exit code."""
        self.signal(signal.SIGTERM)
        return await self.exited()
