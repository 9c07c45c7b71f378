"""Tiller as users get it: installed outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.model import call, shell

ROOT = Path(__file__).parents[1]


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_tiller_does_a_task(project, tmp_path, monkeypatch, source):
    uv, copy, venv = ROOT / "scripts/uv", tmp_path / "copy", tmp_path / "venv"
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(uv, "build", "--wheel", cwd=copy)
        (requirement,) = copy.glob("dist/*.whl")
    else:
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "all"]):
            run("git", *arguments, cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    run(uv, "venv", "--python", sys.executable, venv)
    run(uv, "pip", "install", "--python", venv / "bin/python", requirement)
    shutil.rmtree(copy)

    monkeypatch.setenv("PATH", os.defpath)
    project.write("limits.py", "RETRIES = 1\n")
    edit = call("edit_file", path="limits.py", old_text="1", new_text="3")
    project.model.play(edit, call("search_content", pattern="RETRIES"), shell("cat limits.py"))
    run(venv / "bin/tiller", "init")
    answer = run(venv / "bin/tiller", "run", "--base-url", project.model.url, "--model", "m", "Go.", cwd=project.root)
    assert answer == "Done.\n" and project.model.results[1:] == ["limits.py:1:RETRIES = 3", "RETRIES = 3\n"]
