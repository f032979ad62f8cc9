import base64
import gzip
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from fairhorn_cli.kube.queue_file import ConfigOption
from fairhorn_cli.main import app
from fairhorn_scheduler.config import ConfigError, load_config
from tests.cluster.builders import config_map
from tests.config.helpers import file_with
from tests.server.harness import config

MEANT, OTHER = file_with("{name: meant}"), file_with("{name: other}, {name: another}")


def packed(text):
    return base64.encodebytes(gzip.compress(text.encode())).decode()


def configs(data, **fields):
    return config_map("yunikorn-configs", data, **fields)


def validate(folder, name, stdin=""):
    command = [sys.executable, "-m", "fairhorn_cli", "validate", name]
    result = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True)
    return result.returncode, result.stdout, result.stderr.splitlines()


def test_warnings_are_shown_and_the_file_passes(tmp_path):
    (tmp_path / "q.yaml").write_text(file_with("{name: a, resources: {max: {cpu: 1}}}"), encoding="utf-16")
    status, output, (warning,) = validate(tmp_path, "q.yaml")
    assert (status, output) == (0, "q.yaml: valid (1 partition, 2 queues)\n")
    assert warning.startswith("q.yaml:1: warning: queue root.a")


@pytest.mark.parametrize(
    ("resource", "order", "hints"),
    [("nvidia.com/gpu", "fair", 1), ("gpu@H100", "fair", 1), ("gpu", "gpupacking", 0), ("vcore", "fair", 0)],
)
def test_queues_of_gpus_under_the_order_fair_get_a_hint(tmp_path, resource, order, hints):
    (tmp_path / "q.yaml").write_text(
        config({"name": "a", "resources": {"max": {resource: 1}}}, nodesortpolicy=order)
    )
    result = CliRunner().invoke(app, ["validate", str(tmp_path / "q.yaml")])
    assert (result.exit_code, result.stderr.count("{type: gpupacking}")) == (0, hints)


def test_each_problem_is_shown_with_its_line(tmp_path):
    status, output, errors = validate(tmp_path, "-", stdin=file_with("\n{name: a.b},\n{name: c, parent: 7}"))
    assert (status, output) == (1, "")
    assert [line.split()[0] for line in errors] == ["<stdin>:2:", "<stdin>:3:"]


def test_a_file_that_is_no_use_on_kubernetes_gets_a_warning(tmp_path):
    text = "partitions: [{name: gpu, queues: [{name: root, submitacl: '*'}]}]"
    status, _, (warning,) = validate(tmp_path, "-", stdin=text)
    assert status == 0
    assert "`fairhorn kube` refuses it: there is no partition named default" in warning


def test_a_missing_file_is_one_line(tmp_path):
    status, _, (error,) = validate(tmp_path, "missing.yaml")
    assert status == 1
    assert "missing.yaml" in error


BY_GROUP = [configs({"service.policyGroup": "ml"}), config_map("yunikorn-defaults", {"ml.yaml": MEANT})]
MANIFESTS = {
    "gzipped": [configs({}, binaryData={"queues.yaml.gz": packed(MEANT)})],
    "gzipped beats plain": [configs({"queues.yaml": OTHER}, binaryData={"queues.yaml.gz": packed(MEANT)})],
    "policy group": [
        config_map("any", {"service.policyGroup": "ml", "ml.yaml": MEANT, "queues.yaml": OTHER})
    ],
    "two maps": [*BY_GROUP, config_map("unrelated", {"ml.yaml": OTHER})],
    "a list": [{"kind": "List", "items": BY_GROUP}],
}


@pytest.mark.parametrize("form", MANIFESTS)
def test_validate_and_the_config_option_read_a_config_map_as_a_cluster_would(tmp_path, form):
    (file := tmp_path / "q.yaml").write_text(yaml.safe_dump_all(MANIFESTS[form]), encoding="utf-16")
    assert validate(tmp_path, "q.yaml")[:2] == (0, "q.yaml: valid (1 partition, 2 queues)\n")
    assert load_config(ConfigOption().read(file)).partitions == load_config(MEANT).partitions


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (packed(file_with("\n{name: a.b}")), "queues.yaml: line 2: "),
        (packed(MEANT)[:40], "queues.yaml.gz is not gzipped text"),
        ("abcde", "binaryData: "),
    ],
    ids=["invalid", "cut short", "not base64"],
)
def test_a_bad_gzipped_value_is_refused_beside_a_good_plain_one(tmp_path, value, cause):
    body = configs({"queues.yaml": MEANT}, binaryData={"queues.yaml.gz": value})
    (file := tmp_path / "q.yaml").write_text(yaml.safe_dump(body))
    with pytest.raises(ConfigError, match=cause):
        ConfigOption().read(file)


def test_a_policy_group_that_names_no_key_gets_a_warning(tmp_path):
    text = yaml.safe_dump(configs({"service.policyGroup": "ml", "queues.yaml": MEANT}))
    status, _, warnings = validate(tmp_path, "-", stdin=text)
    assert status == 0
    assert "<stdin>: warning: there is no key ml.yaml, only queues.yaml" in warnings
