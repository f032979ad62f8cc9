"""A real PostgreSQL of the tests' own, on a unix socket."""

import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

_NOBODY = 65534
# PostgreSQL refuses to run as root.
_AS_USER = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


def find_programs():
    """The folder of initdb and postgres, or None. Root's files may be closed to `nobody`."""
    for path in filter(None, [shutil.which("initdb"), *glob.glob("/usr/lib/postgresql/*/bin/initdb")]):
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([path, "--version"], check=True, capture_output=True, cwd="/", **_AS_USER)
            return Path(path).resolve().parent
    return None


class Postgres:
    def __init__(self, programs, home):
        self.programs, self._home = programs, home
        self._numbers = itertools.count()
        self._process = None

    def url(self, database):
        return f"postgresql://fairhorn:hunter2@/{database}?host={self._home}"

    def new_database(self, options=""):
        name = f"history{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def start(self):
        guard = ["setpriv", "--pdeathsig", "QUIT"] if shutil.which("setpriv") else []
        command = [self.programs / "postgres", "-D", "data", "-k", self._home, "-h", "", "-F"]
        with (self._home / "log").open("ab") as log:
            self._process = subprocess.Popen([*guard, *command], cwd=self._home, stderr=log, **_AS_USER)
        while True:
            with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
                return
            assert self._process.poll() is None, (self._home / "log").read_text()
            time.sleep(0.02)

    def stop(self):
        """As in a crash: open transactions are cut off."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


@contextmanager
def running(programs):
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # a socket's path must be short
        if _AS_USER:
            os.chown(home, _NOBODY, _NOBODY)
        options = ["-D", "data", "-U", "fairhorn", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs / "initdb", *options], check=True, capture_output=True, cwd=home, **_AS_USER)
        server = Postgres(programs, Path(home))
        server.start()
        try:
            yield server
        finally:
            server.stop()
