import asyncio
import sqlite3
from contextlib import closing

import psycopg
import pytest
from typer.testing import CliRunner

from fairhorn_cli.main import app
from fairhorn_server.driver import clock as server_clock
from fairhorn_server.history import service
from tests.history import postgres as postgresql
from tests.history.clocked import MIDNIGHT, Clock
from tests.server.conftest import connect, serve, stack  # noqa: F401
from tests.web.conftest import client_of  # noqa: F401


@pytest.fixture(scope="session")
def postgres():
    programs = postgresql.find_programs() or pytest.skip(
        "the history's tests need PostgreSQL's initdb on PATH"
    )
    with postgresql.running(programs) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """What --history takes."""
    if request.param == "sqlite":
        return str(tmp_path / "history.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def sql():
    def run(database, statement):
        is_url = database.startswith("postgresql:")
        with closing(psycopg.connect(database) if is_url else sqlite3.connect(database)) as connection:
            cursor = connection.execute(statement)
            rows = cursor.fetchall() if cursor.description else None
            connection.commit()
            return rows

    return run


@pytest.fixture
def clock(tmp_path, monkeypatch):
    virtual = Clock(tmp_path / "clock")
    virtual.set(MIDNIGHT - 2000)
    monkeypatch.setattr(server_clock, "now", virtual.now)
    monkeypatch.setattr(service, "RETRY_SECONDS", (0.05,))
    return virtual


@pytest.fixture
def fairhorn():
    async def run(server, *arguments, status=0):
        address = ["--scheduler", server.grpc_address] if server else []
        result = await asyncio.to_thread(CliRunner().invoke, app, [*map(str, arguments), *address])
        assert result.exit_code == status, (result.output, result.exception)
        return result.stderr if status else result.stdout

    return run
