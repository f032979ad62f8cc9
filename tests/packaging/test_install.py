"""Fairhorn as users get it: in a new virtual environment, away from the checkout. Needs a package index."""

import os
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LOCK = ROOT / "requirements.lock"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())

pytestmark = pytest.mark.timeout(600)


def run(*command, cwd):
    ours = ("FAIRHORN_", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, which so is tested too."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


def test_the_wheel_holds_every_file_of_the_packages_and_the_protocol(wheel):
    packages = [ROOT / folder for folder in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
    wanted = {
        path.relative_to(package.parent).as_posix()
        for package in packages
        for path in package.rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == wanted | {f"fairhorn_proto/{name}.proto" for name in ("si", "admin", "history")}
    assert any(name.startswith("fairhorn_server/web/") and name.endswith(".html") for name in held)


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_demo_runs_in_a_new_environment(source, request, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    programs = tmp_path / "env" / "bin"
    pip = (sys.executable, "-m", "pip", "--python", programs / "python")
    run(*pip, "install", "--no-compile", "--constraint", LOCK, request.getfixturevalue(source), cwd=tmp_path)

    tour = run(programs / "fairhorn", "demo", cwd=tmp_path)
    assert all(each in tour for each in ("in one rack", "0.25 nvidia.com/gpu", "has a budget of 20h"))
    # Commands import lazily, so the demo alone would miss an undeclared dependency of another.
    assert str(tmp_path) in run(programs / "python", "-c", IMPORT_EVERYTHING, cwd=tmp_path)


IMPORT_EVERYTHING = """
import importlib, pkgutil
for name in ("cli", "proto", "scheduler", "server", "shims"):
    package = importlib.import_module("fairhorn_" + name)
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
print(package.__file__)
"""
