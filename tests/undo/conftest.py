import os
import stat
import subprocess

import pytest

from tiller.agent import checkpoints


@pytest.fixture
def quick(monkeypatch):
    """Every command counts as a short one, however busy the machine is."""
    monkeypatch.setattr(checkpoints, "CERTAIN_SECONDS", 1000)


@pytest.fixture
def snapshot():
    def of(root):
        found = {}
        for folder, folders, files in os.walk(root):
            for path in (root.joinpath(folder, name) for name in folders + files):
                content = os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
                found[str(path.relative_to(root))] = (stat.filemode(path.lstat().st_mode), content)
        return found

    return of


@pytest.fixture
def git():
    def run(folder, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)

    return run
