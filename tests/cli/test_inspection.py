"""The commands that look at a scheduler, with the test playing the server's part."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import grpc
import grpc_testing
import pytest
from typer.testing import CliRunner

from fairhorn_cli.main import app
from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto import history_pb2 as history
from fairhorn_shims.client import Endpoint

SERVICES = [admin.DESCRIPTOR.services_by_name["Admin"], history.DESCRIPTOR.services_by_name["History"]]
METHODS = {method.name: method for service in SERVICES for method in service.methods}
NO_HISTORY = ("ListEvictions", (grpc.StatusCode.UNIMPLEMENTED, ""))
GI = 2**30


class Script:
    """Runs a command, and answers its calls of one method in turn, and `then` those of others."""

    def __init__(self, channel):
        self.channel, self.requests, self.metadata = channel, [], []

    def __call__(self, arguments, method, *answers, then=(), charset="utf-8", **environment):
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(CliRunner(charset=charset).invoke, app, arguments, env=environment)
            for name, answer in [*((method, answer) for answer in answers), *then]:
                metadata, request, call = self.channel.take_unary_unary(METHODS[name])
                self.requests.append(request)
                self.metadata.append(dict(metadata))
                if isinstance(answer, tuple):
                    call.terminate(None, (), *answer)
                else:
                    call.terminate(answer, (), grpc.StatusCode.OK, "")
            return result.result()


@pytest.fixture
def script(monkeypatch):
    channel = grpc_testing.channel(SERVICES, grpc_testing.strict_real_time())
    monkeypatch.setattr(Endpoint, "channel", lambda _: nullcontext(channel))
    return Script(channel)


def queue(path, **fields):
    return admin.Queue(partition="default", path=path, **fields)


QUEUES = admin.ListQueuesResponse(
    queues=[
        queue(
            "root", max={"vcore": 10_000, "memory": 8 * GI}, allocated={"vcore": 2500}, running_applications=1
        ),
        queue(
            "root.a",
            max={"vcore": 5000},
            allocated={"vcore": 2500},
            running_applications=1,
            starting_applications=1,
            max_applications=3,
        ),
        queue("root.a-b", draining=True),
        queue("root.a.x", guaranteed={"vcore": 500}, allocated={"vcore": 2500}, pending={"vcore": 100}),
    ]
)


def test_queues_are_a_tree_measured_against_the_nearest_maximum(script):
    table = """\
QUEUE              RUNNING APPS  WAITING APPS  RESOURCE  USED  GUARANTEED  MAX  USAGE            PENDING
root               1             0             memory    0     -           8Gi  ░░░░░░░░░░   0%  -
│                                              vcore     2.5   -           10   ██░░░░░░░░  25%  -
├─ a               1+1/3         0             vcore     2.5   -           5    █████░░░░░  50%  -
│  └─ x            0             0             vcore     2.5   0.5         -    █████░░░░░  50%  0.1
└─ a-b (draining)  0             0
"""
    assert script(["queues"], "ListQueues", QUEUES).stdout == table


def test_a_terminal_without_box_characters_gets_ascii(script):
    assert "|  `- x" in script(["queues"], "ListQueues", QUEUES, charset="latin-1").stdout


def test_every_page_is_fetched_with_the_token_and_the_rm(script):
    drained = admin.Node(id="b", capacity={"vcore": 4000}, allocated={"vcore": 1000}, occupied={"vcore": 500})
    pages = [
        admin.ListNodesResponse(nodes=[drained], next_page_token="more"),
        admin.ListNodesResponse(
            nodes=[
                admin.Node(id="a", schedulable=True, unlimited=True),
                admin.Node(id="c", schedulable=True, cordoned=True),
            ]
        ),
    ]
    result = script(["nodes"], "ListNodes", *pages, FAIRHORN_TOKEN="s3cret", FAIRHORN_RM="east")
    assert result.stdout.splitlines() == [
        "NODE  STATE        ALLOCATIONS  vcore        OF WHICH FOREIGN",
        "a     schedulable  0            0/unlimited",
        "b     drained      0            1.5/4        0.5 vcore",
        "c     cordoned     0            -",
    ]
    assert [(each.rm_id, each.page_token) for each in script.requests] == [("east", ""), ("east", "more")]
    assert [each["authorization"] for each in script.metadata] == ["Bearer s3cret"] * 2


RUNNING = admin.ListAllocationsResponse(
    allocations=[
        admin.Allocation(application_id="train", key="1", pod="ml/w0", node_id="a", resources={"gpu": 2}),
        admin.Allocation(application_id="train", key="2", node_id="a", placeholder=True),
        admin.Allocation(key="3", pod="kube-system/dns", node_id="b"),
    ],
    omitted=4,
)


def test_a_node_lists_what_runs_on_it(script, monkeypatch):
    monkeypatch.setattr("fairhorn_cli.commands.nodes.time", SimpleNamespace(time=lambda: 90))
    assert script(["nodes", "a"], "ListAllocations", RUNNING).stdout.splitlines() == [
        "ALLOCATION       APPLICATION            AGE    USES",
        "ml/w0            train                  1m30s  2 gpu",
        "2 (placeholder)  train                  1m30s",
        "kube-system/dns  (another scheduler's)  1m30s",
        "and 4 more",
    ]
    assert script.requests[0].node_id == "a"


@pytest.mark.parametrize(
    ("allocations", "last"),
    [
        (RUNNING, "  Runs on:  a (x2), b; 4 more allocations not listed"),
        ((grpc.StatusCode.UNIMPLEMENTED, "an older scheduler"), "  It runs."),
    ],
)
def test_explain_says_where_an_application_runs(script, allocations, last):
    answer = admin.ExplainResponse(
        explanations=[admin.Explanation(application_id="train", summary="It runs.")]
    )
    result = script(
        ["explain", "train"], "Explain", answer, then=[("ListAllocations", allocations), NO_HISTORY]
    )
    assert result.stdout.splitlines()[-1] == last


def test_json_has_every_field_and_real_numbers(script):
    waiting = admin.Application(id="etl", pending={"memory": 2**53}, reason=admin.REASON_QUEUE_LIMIT)
    answer = admin.ListApplicationsResponse(applications=[waiting])
    (found,) = json.loads(script(["apps", "-o", "json"], "ListApplications", answer).stdout)
    assert list(found) == [field.name for field in admin.Application.DESCRIPTOR.fields]
    assert (found["pending"], found["reason"]) == ({"memory": 2**53}, "REASON_QUEUE_LIMIT")


def test_apps_can_be_narrowed(script):
    answer = admin.ListApplicationsResponse(
        applications=[
            admin.Application(id="wanted", queue="root.ml.vision", user="u", waiting_asks=1),
            admin.Application(id="placed", queue="root.ml", user="u"),
            admin.Application(id="neighbour", queue="root.mlops", user="u", waiting_asks=1),
            admin.Application(id="stranger", queue="root.ml", user="v", waiting_asks=1),
        ]
    )
    result = script(["apps", "--queue", "ML", "--user", "u", "--waiting"], "ListApplications", answer)
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["APPLICATION", "wanted"]


def test_apps_shows_the_workload_beside_a_generated_id(script):
    generated = admin.Application(id="gang:train:1a2b3c4d", workload="ml/job/train")
    result = script(["apps"], "ListApplications", admin.ListApplicationsResponse(applications=[generated]))
    assert [line.split()[:2] for line in result.stdout.splitlines()] == [
        ["APPLICATION", "WORKLOAD"],
        ["gang:train:1a2b3c4d", "ml/job/train"],
    ]


@pytest.mark.parametrize("output", ["table", "json"])
def test_names_stay_text(script, output):
    name = "[bold]x[/]\x1b[2J\n\u202e\x9b"
    answer = admin.ListApplicationsResponse(applications=[admin.Application(id=name, user=name)])
    text = script(["apps", "-o", output], "ListApplications", answer).stdout
    assert "[bold]x[/]" in text and all(line.isprintable() for line in text.split("\n"))
    assert output == "json" or len(text.splitlines()) == 2


def test_explain_gives_cause_remedy_place_and_start(script):
    cause = admin.Cause(
        reason=admin.REASON_QUEUE_LIMIT, message="root.ml is full", remedy="raise it", shortfall={"gpu": 2}
    )
    common = {"application_id": "train", "queue": "root.ml", "summary": "It waits.", "resources": {"gpu": 4}}
    answer = admin.ExplainResponse(
        explanations=[
            admin.Explanation(
                **common,
                allocation_key="w0",
                count=3,
                causes=[cause],
                place_in_line=2,
                line_length=9,
                estimate_basis="no runtime is declared",
            ),
            admin.Explanation(**common, allocation_key="ps", estimated_start=time.time() + 7220),
        ]
    )
    *lines, start = script(["explain", "ml/w0"], "Explain", answer, then=[NO_HISTORY]).stdout.splitlines()
    assert script.requests[0].id == "ml/w0"
    assert lines[:9] == [
        "train in root.ml: w0 and 2 more asks like it",
        "  It waits.",
        "  Needs:    4 gpu",
        "  Cause:    queue limit: root.ml is full",
        "  Short of: 2 gpu",
        "  Remedy:   raise it",
        "  In line:  2 of 9 in its queue",
        "  Start:    unknown (no runtime is declared)",
        "",
    ]
    assert start.startswith("  Start:    in about 2h, at ")


def test_dry_run_describes_a_gang_and_shows_its_cost(script):
    answer = admin.DryRunResponse(
        summary="It starts after preemption.",
        queue="root.ml",
        node_ids=["n2", "n1", "n2"],
        victims=[
            admin.Victim(
                application_id="a", allocation_key="k", queue="q", node_id="n2", resources={"gpu": 1}
            )
        ],
    )
    arguments = "dry-run vcore=0.5 memory=1Gi --count 2 --plus gpu=1,vcore=2 --namespace ml --max-runtime 1h"
    assert script(arguments, "DryRun", answer).stdout.splitlines() == [
        "It starts after preemption.",
        "  Queue:    root.ml",
        "  Nodes:    n1, n2 (x2)",
        "",
        "WOULD PREEMPT  ALLOCATION  QUEUE  NODE  USES",
        "a              k           q      n2    1 gpu",
    ]
    (request,) = script.requests
    tags = {"fairhorn/max-runtime": "1h"}
    assert request.application_tags == {"namespace": "ml"}
    assert list(request.asks) == [
        admin.DryRunAsk(resources={"vcore": 500, "memory": GI}, count=2, tags=tags),
        admin.DryRunAsk(resources={"vcore": 2000, "gpu": 1}, count=1, tags=tags),
    ]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (grpc.StatusCode.NOT_FOUND, r"fairhorn: no\x1b[2J\nluck"),
        (grpc.StatusCode.UNAUTHENTICATED, "give --token-file or set FAIRHORN_TOKEN"),
        (grpc.StatusCode.UNIMPLEMENTED, "does not offer this call"),
    ],
)
def test_a_refusal_is_one_line(script, code, expected):
    result = script(["explain", "x"], "Explain", (code, "no\x1b[2J\nluck"))
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1 and expected in line
