"""Parts of GPUs and models, from the files to the figures."""

import pytest

from fairhorn_cli.simulator.formats import InputError
from fairhorn_cli.simulator.measures import measure
from fairhorn_cli.simulator.model import GPU
from fairhorn_cli.simulator.replay import replay
from fairhorn_scheduler import load_config
from tests.server.harness import config
from tests.simulator.helpers import ALIBABA_NODES, ALIBABA_PODS, jobs_in, nodes_in

MODELS = "node,gpu,GPU model\nh,2,H100\nt,2,T4\n"


def run(jobs, nodes, queues=""):
    nodes = nodes_in(nodes)
    return measure("", replay(jobs_in(jobs), nodes, load_config(queues)), nodes)


def test_parts_share_a_gpu_and_count_as_what_they_use():
    result = run("job,submit,runtime,count,gpu\nhalves,0,10,2,0.5\nquarter,1,10,1,0.25\n", "node,gpu\nn,1\n")
    assert [job.start for job in result.jobs] == [0, 10]
    assert result.total.utilisation == {GPU: (10 + 2.5) / 20}


def test_a_whole_gpu_waits_while_two_are_each_used_in_part():
    result = run("job,submit,runtime,count,gpu\nparts,0,10,2,0.6\nrest,1,5,1,0.8\n", "node,gpu\nn,2\n")
    assert [job.start for job in result.jobs] == [0, 10]


@pytest.mark.parametrize(
    ("cell", "thousandths", "count"),
    [("0.25", 250, 1), ("0,125", 125, 1), (".5", 500, 1), ("2.5E-01", 250, 1), ("1.0", 0, 1), ("2", 0, 2)],
)
def test_a_part_is_a_number_under_one(cell, thousandths, count):
    (job,) = jobs_in(f"job;submit;runtime;gpu\na;0;1;{cell}\n")
    assert (job.resources, job.portion) == ({GPU: count}, (GPU, thousandths) if thousandths else None)


@pytest.mark.parametrize(
    ("read", "content", "cause"),
    [
        (jobs_in, "job,submit,runtime,gpu\na,0,1,1.5\n", "neither a whole number of GPUs nor a part of one"),
        (jobs_in, "job,submit,runtime,gpu\na,0,1,-0.5\n", "negative"),
        (jobs_in, "job,submit,runtime,gpu,resource:amd.com/gpu\na,0,1,0.5,0.5\n", "not a whole number"),
        (nodes_in, "node,gpu\nn,0.5\n", "not a whole number"),
    ],
)
def test_other_fractions_are_refused(read, content, cause):
    with pytest.raises(InputError, match=f"file:2: .*{cause}"):
        read(content)


def test_a_job_runs_only_on_its_models():
    jobs = "job,submit,runtime,gpu,gpu_model\na,0,9,2,T4\nb,1,9,1,A10 | T4\nc,2,9,1,\nd,3,9,1,B200\n"
    assert [(job.nodes, job.start) for job in run(jobs, MODELS).jobs] == [
        (["t"], 0),
        (["t"], 9),
        (["h"], 2),
        ([], None),
    ]


@pytest.mark.parametrize("settings", [{}, {"modelattributes": {GPU: "accelerator"}}])
def test_a_maximum_for_a_model_holds(settings):
    queues = config({"name": "a", "resources": {"max": {f"{GPU}@H100": 1}}}, **settings)
    (job,) = run("job,submit,runtime,queue,count,gpu\na,0,10,a,4,1\n", MODELS, queues).jobs
    assert (sorted(job.nodes[:3]), job.end) == (["h", "t", "t"], 20)


def test_alibabas_files_have_parts_and_models():
    assert [(job.portion, job.gpu_models) for job in jobs_in(ALIBABA_PODS)] == [
        ((GPU, 250), ()),
        (None, ("A10", "T4")),
        (None, ()),
    ]
    queues = config({"name": "ls", "resources": {"max": {f"{GPU}@T4": 0}}}, "be")
    assert [job.nodes for job in run(ALIBABA_PODS, ALIBABA_NODES, queues).jobs[:2]] == [["old"], ["new"]]
