import subprocess
import sys

from tests.config.helpers import file_with


def validate(folder, name, stdin=""):
    command = [sys.executable, "-m", "fairhorn_cli", "validate", name]
    result = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True)
    return result.returncode, result.stdout, result.stderr.splitlines()


def test_warnings_are_shown_and_the_file_passes(tmp_path):
    (tmp_path / "q.yaml").write_text(file_with("{name: a, resources: {max: {cpu: 1}}}"), encoding="utf-16")
    status, output, (warning,) = validate(tmp_path, "q.yaml")
    assert (status, output) == (0, "q.yaml: valid (1 partition, 2 queues)\n")
    assert warning.startswith("q.yaml:1: warning: queue root.a")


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
