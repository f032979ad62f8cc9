import gzip
import random
import re

import pytest

from fairhorn_cli.simulator.formats import InputError, read_jobs
from fairhorn_cli.simulator.formats import source as source_module
from fairhorn_cli.simulator.measures import measure
from fairhorn_cli.simulator.model import GPU, Job, Node
from fairhorn_cli.simulator.replay import replay
from fairhorn_scheduler import Rejected, load_config
from tests.simulator.helpers import ALIBABA_NODES, ALIBABA_PODS, NODES, SWF, jobs_in, nodes_in, source

CLEAN = (
    "job,submit,queue,gang,vcore,memory,runtime,declared_runtime\nzoë,0,a,2,0.5,1Gi,90,2m\nb,1.5,,,2,,1h,\n"
)
HEADER = "job,submit,runtime,vcore\n"


def test_the_plain_format():
    assert jobs_in(CLEAN) == [
        Job(name="zoë", submit=0, queue="a", count=2, gang=2, runtime=90, declared_runtime=120,
            resources={"vcore": 500, "memory": 1 << 30}),
        Job(name="b", submit=1.5, runtime=3600, resources={"vcore": 2000}),
    ]  # fmt: skip
    (job,) = jobs_in('job,submit,runtime,user,groups,priority,GPUs,Resource:x.io/Fpga\na,0,1,u,"g, h",-3,1,2')
    assert (job.user, job.groups, job.priority) == ("u", ("g", "h"), -3)
    assert job.resources == {GPU: 1, "x.io/Fpga": 2}


SAVED = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaced": CLEAN.replace(",", " , "),
    "comments": CLEAN.replace("\n", '\n# a 6" note,"\n'),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,,,,,\n\n"),
    "title": "Jobs of May,,,\n" + CLEAN,
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "capitals": CLEAN.replace("job,submit", "Job,Submit Time").replace("declared_r", "Declared R"),
    "header again": CLEAN + CLEAN.partition("\n")[0],
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_it_was_saved_it_reads_the_same(how):
    saved = source(SAVED[how])
    assert read_jobs(saved, NODES) == jobs_in(CLEAN)
    assert saved.warnings == []


@pytest.mark.parametrize(
    "time", ["93600", "26h", "25h 60m", "1d2h", "1.0d 120m", "26:00:00", "1-02:00:00", "9.36E+04"]
)
def test_lengths_of_time(time):
    assert jobs_in(f"{HEADER}a,0,{time},1")[0].runtime == 93600


@pytest.mark.parametrize(
    "date", ["2025-03-01T11:01:00+02:00", "2025-03-01 9:01:00", "2025/3/1 9:01", "2025-03-01 09:01:00 UTC"]
)
def test_dates(date):
    first, second = jobs_in(f"{HEADER}a,2025-03-01 09:00,1,1\nb,{date},1,1")
    assert second.submit - first.submit == 60


@pytest.mark.parametrize(("first", "warns"), [("45737.375", True), ("0.5", False)])
def test_dates_saved_as_a_count_of_days_get_a_warning(first, warns):
    saved = source(f"{HEADER}a,{first},1,1\nb,45738.5,1,1")
    read_jobs(saved, NODES)
    assert ["count of days" in warning for warning in saved.warnings] == [True] * warns


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "file: it is empty"),
        (HEADER, "file: it holds no job"),
        ("job,submit,vcore\na,0,1", "file:1: the header row lacks these columns: runtime"),
        ("job,submit,runtime\na,0,1", "file:1: the header row has no resource"),
        ("job,submit,runtime,cpu,vcore\n", "file:1: two columns mean 'vcore'"),
        (HEADER + '\n# note\n"a\nb",0,1,1\nc,0,soon,1', "file:6: runtime: 'soon' is not a time"),
        (HEADER + "a,0,1:30,1", "file:2: runtime: '1:30' is not a time"),
        (HEADER + "a,01/02/2025,1,1", "or a date such as"),
        (HEADER + "a,0,-1,1", "file:2: runtime: '-1' is negative"),
        (HEADER + "a,1e400,1,1", "file:2: submit: '1e400' is over 136 years"),
        (HEADER + "a,0,,1", "file:2: runtime is empty"),
        (HEADER + "a,0,1,1\nTotal,0,1,1", "file:3: it looks like a row of totals"),
        ("job,submit,runtime,vcore,count\na,0,1,1,2.5", "file:2: count: '2.5' is not a whole number"),
        (HEADER + "a,0,1,0", "file:2: it has no resources"),
        (HEADER + "a,0,1", "file:2: it has 3 fields, and the header has 4"),
        (HEADER + "a,0,1,0,5", "file:2: it has 5 fields"),
        (HEADER + 'a,0,"1,500",1', "file:2: runtime: '1,500' may be thousands or a fraction"),
        ("job;submit;runtime;vcore\na;0;1.500;1", "may be thousands or a fraction"),
        (HEADER + 'a,0,1,1\n"b,0,1,1\nc,0,1,1', "file:3: it is not valid CSV"),
        (HEADER + "a,0,1,1\na,0,1,1", "file:3: job 'a' is also on line 2"),
        (HEADER + "a,0,1,1\nb,2025-01-01,1,1", "file:3: submit: dates and lengths of time are mixed"),
        (
            "job,submit,runtime,vcore,count,gang\na,0,1,1,2,3",
            "file:2: a gang of 3 needs a count of at least 3",
        ),
        ("job,submit,runtime,vcore,count\na,0,1,1,999999999", "file:2: there are over 2,000,000 tasks"),
        (CLEAN.encode("cp1252"), "file:2: the text is not UTF-8"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        (SWF + "3 0 0 5 1\n", "file:5: it has 5 fields"),
        (SWF.replace("200", "2x0"), "file:3: field 9, '2x0', is not a number"),
        (ALIBABA_PODS.replace("500,140", "130,140"), "file:2: the pod was deleted before it started"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        jobs_in(content)


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(source_module, "MAX_BYTES", 1 << 20)
    with pytest.raises(InputError, match="the limit is 1 MiB"):
        source(gzip.compress(bytes(2 << 20)))


def test_likely_slips_get_a_warning():
    slips = source("job,submit,runtime,memory,priorty\na,0,1,16,5\n#12,0,1,1Gi,5\n")
    read_jobs(slips, NODES)
    assert slips.warnings == [
        "file:1: warning: column 5, 'priorty', is ignored; did you mean priority?",
        "file:2: warning: memory is 16 bytes; is a unit such as Gi missing?",
        "file:3: warning: skipped as a comment; if the # is part of a name, quote it",
    ]


def test_nodes():
    assert nodes_in("node,count,cpu,gpu\nbig,2,8,1\nsmall,,500m,\nretired,0,1,\n") == [
        Node("big-1", {"vcore": 8000, GPU: 1}),
        Node("big-2", {"vcore": 8000, GPU: 1}),
        Node("small", {"vcore": 500}),
    ]


def test_the_standard_workload_format():
    unusable = "3 40 -1 -1 4" + " -1" * 13 + "\n"
    part_of_a_job = "1 0 5 60 24 -1 -1 24 200 -1 2" + " -1" * 7 + "\n"
    log = source(SWF + unusable + part_of_a_job)
    assert read_jobs(log, NODES) == [
        Job(name="1", submit=0, runtime=100, declared_runtime=200, count=2, gang=2, queue="queue2",
            user="user7", groups=("group3",), resources={"vcore": 12_000, "memory": 12 << 20}),
        Job(name="2", submit=30, runtime=50, gang=1, resources={"vcore": 4000}),
    ]  # fmt: skip
    assert len(log.warnings) == 1
    assert re.match("file:5: .*runtime is unknown: 1 in all", log.warnings[0])


def test_alibabas_files_run_on_the_built_in_queues():
    jobs, nodes = jobs_in(ALIBABA_PODS), nodes_in(ALIBABA_NODES)
    assert jobs[0].resources == {"vcore": 1500, "memory": 1 << 30, GPU: 1}
    results = measure("", replay(jobs, nodes, load_config("")), nodes).jobs
    assert [(job.queue, job.start, job.end) for job in results[::2]] == [
        ("root.ls", 0, 360),
        ("root.be", 20, 50),
    ]
    assert results[1].nodes == ["new"]


PIECES = [
    *(bytes([byte]) for byte in b'",;\t\n\r#-.:0\0\xff '),
    b"9" * 30,
    b"1e99",
    b"nan",
    b"-1",
    b"\xe2\x80\xa8",
]


def damaged(text, chance):
    data = bytearray(text.encode())
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.choice([0, 0, 1, 3])] = chance.choice([*PIECES, b"", b"7", b"12"])
    return bytes(data)


@pytest.mark.parametrize(
    ("sample", "kind"),
    [
        (CLEAN, "jobs"),
        (SWF, "jobs"),
        (ALIBABA_PODS, "jobs"),
        (ALIBABA_NODES, "nodes"),
        ("node,count,cpu\na,2,8\n", "nodes"),
    ],
    ids=["plain", "swf", "alibaba", "alibaba nodes", "nodes"],
)
def test_a_damaged_file_is_refused_or_replays(sample, kind):
    chance, config, clean, replayed = random.Random(1), load_config(""), jobs_in(CLEAN), 0
    for _ in range(300):
        data = damaged(sample, chance)
        try:
            jobs, nodes = (jobs_in(data), NODES) if kind == "jobs" else (clean, nodes_in(data))
            assert measure("", replay(jobs, nodes, config), nodes).total.jobs == len(jobs)
            replayed += 1
        except (InputError, Rejected):
            pass
    assert 0 < replayed < 300
