"""`fairhorn serve` as a process: signals, logs, and grpcurl."""

import asyncio
import json
import shutil
import signal

import pytest
from grpc import StatusCode

from tests.server.harness import SERVING, SMALL_WINDOW, ask, config, placed, refused


async def address_of(process):
    return (await process.logged("serving"))["grpc"]


async def test_sigterm_ends_streams_and_exits_cleanly_despite_a_stalled_reader(spawn, connect):
    process = await spawn("--http", "127.0.0.1:0")
    rm = await connect(await address_of(process)).start()
    stream, watch, unjoined = rm.nodes(), rm.watch(queues=True), rm.apps()
    await stream.sync()
    await watch.read()
    await unjoined.call.initial_metadata()
    stalled = connect(await address_of(process), options=SMALL_WINDOW).allocations()
    await stalled.send(allocations=[ask(f"{n:01000}", "nobody") for n in range(1000)])
    await process.logged("rejected")
    process.process.terminate()
    for call in (stream, watch, unjoined):
        assert await refused(call.read(), StatusCode.UNAVAILABLE) == "the server is stopping"
    assert await process.exit_code() == 0
    assert [json.loads(line)["event"] for line in process.lines] == [
        "serving",
        "registered",
        "rejected",
        "stopped",
    ]


async def test_after_a_kill_in_mid_burst_a_replay_places_each_ask_once(spawn, connect):
    keys, slots = [f"k{n}" for n in range(20_000)], 15_000
    process = await spawn()
    address = await address_of(process)
    rm = await connect(address).start(slots)
    stream = rm.allocations()
    await stream.send(allocations=map(ask, keys))
    responses = [await stream.read()]
    await process.kill()
    await refused(stream.rest(responses), StatusCode.UNAVAILABLE)
    running = set(placed(responses))

    await address_of(await spawn("--grpc", address))
    rm = await connect(address).start(slots)
    stream = rm.allocations()
    await stream.send(allocations=[ask(key, nodeID="n1" if key in running else "") for key in keys])
    assert sorted(placed(await stream.close())) == sorted(keys[:slots])
    assert (await rm.queues())["root"].allocated == {"slots": slots}


async def test_sighup_retries_a_file_that_has_not_changed(spawn, connect, tmp_path):
    file = tmp_path / "queues.yaml"
    file.write_text(config("a"))
    process = await spawn("--config", file)
    rm = await connect(await address_of(process)).start(text="")
    file.write_text(config("b", partitions=["other"]))
    assert "cannot be removed" in (await process.logged("not reloaded"))["cause"]
    await rm.register("")
    process.process.send_signal(signal.SIGHUP)
    await process.logged("reloaded")
    assert list(await rm.queues()) == ["root", "root.b"]


async def test_logs_hold_no_secret_and_names_stay_on_their_line(spawn, connect, tmp_path):
    (tmp_path / "tokens").write_text("right-secret write *\n")
    process = await spawn("--tokens", tmp_path / "tokens", "--log-level", "debug")
    address, name = await address_of(process), 'rm\n{"event": "forged"}\x1b[2J'
    await refused(connect(address, name, "wrong-secret").register(), StatusCode.UNAUTHENTICATED)
    rm = await connect(address, name, "right-secret").register(extraConfig={"password": "extra-secret"})
    (tmp_path / "tokens").write_text("write misplaced-secret\n")
    await process.logged("not reloaded")
    assert await rm.queues()
    assert (await process.logged("registered"))["rm"] == name
    assert not process.entries("forged")
    assert not any("-secret" in line or "\x1b" in line for line in process.lines)


async def test_a_failure_to_start_is_one_line(server, spawn):
    process = await spawn("--grpc", server.grpc_address)
    assert await process.exit_code() == 1
    assert process.lines == [
        f"fairhorn: cannot listen on {server.grpc_address} (--grpc): Address already in use\n"
    ]


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
async def test_grpcurl_needs_no_proto_files(server, rm):
    async def grpcurl(target, request=None):
        data = ["-d", json.dumps(request)] if request else []
        command = ["grpcurl", "-plaintext", *data, server.grpc_address, target]
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        output = (await process.communicate())[0].decode()
        assert process.returncode == 0
        return output

    assert {"si.v1.Scheduler", "fairhorn.v1.Admin", "grpc.health.v1.Health"} < set(
        (await grpcurl("list")).split()
    )
    assert json.loads(await grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    slots = {"resources": {"slots": {"value": 1}}}
    for method, fields in {
        "RegisterResourceManager": {},
        "UpdateNode": {"nodes": [{"nodeID": "n1", "action": "CREATE", "schedulableResource": slots}]},
        "UpdateApplication": {
            "new": [{"applicationID": "a", "ugi": {"user": "ann"}, "tags": {"namespace": "ml"}}]
        },
        "UpdateAllocation": {
            "allocations": [{"allocationKey": "k", "applicationID": "a", "resourcePerAlloc": slots}]
        },
    }.items():
        output = await grpcurl(f"si.v1.Scheduler/{method}", {"rmID": "rm", **fields})
    assert json.loads(output)["new"][0]["nodeID"] == "n1"
    assert '"root.ml"' in await grpcurl("fairhorn.v1.Admin/ListQueues")
    assert await rm.health("fairhorn.v1.Admin") == SERVING


async def test_making_the_history_takes_one_line_of_the_log(spawn, tmp_path):
    process = await spawn("--history", str(tmp_path / "history.db"))
    await address_of(process)
    assert [json.loads(line)["event"] for line in process.lines] == ["keeping the history", "serving"]
