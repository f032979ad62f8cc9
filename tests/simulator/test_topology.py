import json
import re

import pytest

from benchmarks import topology
from fairhorn_cli.simulator.formats import read_nodes
from fairhorn_cli.simulator.formats.source import InputError
from tests.simulator.helpers import EXAMPLES, jobs_in, nodes_in, simulate, source

# Rack names repeat across blocks.
NODES = """\
node,count,gpu,attribute:block,attribute:rack
a1,3,8,a,1
a2,2,8,a,2
b1,4,8,b,1
loose,2,8,,
"""
HEADER = "job,submit,runtime,gpu,gang,required_topology,preferred_topology,slice_topology,slice_size\n"


@pytest.fixture
def run(tmp_path):
    def run(*rows):
        (tmp_path / "nodes.csv").write_text(NODES)
        (tmp_path / "jobs.csv").write_text(HEADER + "\n".join(rows))
        result = simulate(tmp_path / "jobs.csv", "--nodes", tmp_path / "nodes.csv", "-o", "json")
        return json.loads(result.stdout)["runs"][0]

    return run


def racks(job):
    return [name.partition("-")[0] for name in job["nodes"]]


def test_a_required_rack_is_waited_for_and_a_preferred_one_is_not(run):
    result = run("first,0,100,8,4,rack,,,", "loose,1,100,8,4,,rack,,", "strict,2,100,8,4,rack,,,")
    first, loose, strict = result["jobs"]
    assert (racks(first), racks(strict), strict["start"]) == (["b1"] * 4, ["b1"] * 4, 100)
    assert (loose["wait"], loose["domains"]) == (0, {"block": 1, "rack": 2})
    assert result["total"]["domains"]["rack"] == {"mean": 1.333, "worst": 2, "in_one": 0.666667}


def test_each_slice_has_a_rack(run):
    (job,) = run("sliced,0,100,8,5,block,,rack,3")["jobs"]
    assert racks(job) == ["a1"] * 3 + ["a2"] * 2


def test_a_node_without_the_attribute_counts_as_a_domain(run):
    (job,) = run("all,0,100,8,11,,,,")["jobs"]
    assert job["domains"] == {"block": 4, "rack": 5}


def test_a_gang_that_is_larger_than_every_rack_is_told_so(run):
    (job,) = run("large,0,100,8,5,rack,,,")["jobs"]
    assert job["outcome"] == "never_finished"
    assert "5 nodes in one rack" in job["reason"]


def test_the_table_has_a_column_for_each_level():
    output = simulate(EXAMPLES / "rack-jobs.csv", "--nodes", EXAMPLES / "racks.csv").stdout
    assert re.search(r"BLOCK PER GANG +RACK PER GANG", output)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("j,0,1,8,2,row,,,", "required_topology: the nodes have no column 'attribute:row'"),
        ("j,0,1,8,2,,,rack,", "slice_topology and slice_size go together"),
    ],
)
def test_a_bad_level_is_refused(row, cause):
    with pytest.raises(InputError, match=cause):
        jobs_in(HEADER + row, nodes_in(NODES))


def test_levels_are_matched_in_any_case():
    (job,) = jobs_in(HEADER + "j,0,1,8,2,Rack,,,", nodes_in(NODES.upper()))
    assert job.required_topology == "rack"


@pytest.mark.parametrize(
    ("first", "second", "rows", "warnings"),
    [
        ("leaf", "spine", ["r1,a", "r2,a", "r3,b"], 1),
        ("spine", "leaf", ["a,r1", "a,r2", "b,r3"], 0),
        ("rack", "block", ["r1,a", "r2,a", "r1,b"], 1),
        ("block", "rack", ["a,r1", "a,r2", "b,r1"], 0),
    ],
)
def test_levels_in_the_wrong_order_get_a_warning(first, second, rows, warnings):
    header = f"node,gpu,attribute:{first},attribute:{second}"
    file = source("\n".join([header, *(f"n{n},8,{row}" for n, row in enumerate(rows))]))
    read_nodes(file)
    assert len(file.warnings) == warnings
    assert all(f"each '{first}' lies in one '{second}'" in each for each in file.warnings)


def test_an_attribute_needs_a_name():
    with pytest.raises(InputError, match="each attribute needs a name"):
        nodes_in("node,gpu,attribute:\nn,8,a\n")


def test_the_benchmark_spans_fewer_racks_the_more_is_asked(capsys):
    topology.main(["--only", "simulation", "--days", "0.1", "--seeds", "1"])
    off, preferred, required = map(int, re.findall(r" (\d+)%", capsys.readouterr().out))
    assert off < preferred <= required == 100
