import os
import subprocess
import time

from support.model import call, say, shell
from support.project import TILLER, wait_until


def store_size(project):
    return sum(path.stat().st_size for path in (project.home / "checkpoints").rglob("*"))


def test_kills_during_checkpoints_keep_the_quota_and_leave_repositories_alone(project, snapshot, git):
    project.configure(checkpoints={"quota_mb": 16})
    project.write("nested/n.txt", "n")
    git(project.root / "nested", "init")
    repository = snapshot(project.root / "nested")
    project.model.otherwise = shell("touch marker; sleep 30")
    for attempt in range(6):
        for n in range(12):
            project.write(f"{n}.bin", os.urandom(600_000))
        asked = len(project.model.requests)
        process = project.start("Go.")
        wait_until(lambda asked=asked: len(project.model.requests) > asked)
        time.sleep(0.04 * attempt)
        process.kill()
        process.wait()
        assert store_size(project) <= 16 << 20
    project.model.otherwise = say("Done.")
    project.model.play(shell("rm 0.bin"))
    content = project.read("0.bin")
    assert project.headless("--session", "s", "Go.").returncode == 0
    assert project.cli("rewind", "s", "--turn", "1", "--yes").returncode == 0
    assert project.read("0.bin") == content and snapshot(project.root / "nested") == repository
    assert [path.name for path in (project.home / "checkpoints").rglob("*") if path.is_file()] == ["store.db"]
    assert store_size(project) <= 16 << 20


def test_what_a_killed_call_changed_is_uncertain_and_can_be_taken_back(project):
    project.write("a.txt", "old")
    project.model.play(shell("echo new > a.txt; echo $$ > pid; sleep 30"))
    process = project.start("--session", "s", "Go.")
    project.pid("pid")
    process.kill()
    process.wait()
    refused = project.cli("rewind", "s", "--turn", "1")
    assert refused.returncode == 5 and "a.txt" in refused.stderr
    assert project.cli("rewind", "s", "--turn", "1", "--yes", "--uncertain").returncode == 0
    assert os.listdir(project.root) == ["a.txt"] and project.read("a.txt") == b"old"


async def test_a_rewind_that_is_killed_halfway_is_finished_at_the_next_start(project, snapshot, quick):
    for n in range(1500):
        project.write(f"{n:04}.txt", f"old {n}")
    before = snapshot(project.root)
    await project.run(shell("sed -i s/old/new/ *.txt"), session="s")
    with subprocess.Popen([*TILLER, "rewind", "s", "--turn", "1"], stdin=subprocess.DEVNULL) as process:
        while project.read("0000.txt") != b"old 0":
            assert process.poll() is None
        process.kill()
    project.write("1499.txt", "mine")
    restarted = project.headless("Hello.")
    assert "interrupted" in restarted.stderr and "1499.txt" in restarted.stderr
    assert snapshot(project.root) == before | {"1499.txt": (before["1499.txt"][0], b"mine")}


async def test_no_call_writes_while_the_files_cannot_be_stored(project):
    project.write("a.txt", "old")
    (project.home / "checkpoints/store.db").mkdir(parents=True)
    results = await project.results(shell("rm a.txt"), call("write_file", path="b.txt", content="b"))
    assert all("could not be stored" in result for result in results) and len(results) == 2
    assert os.listdir(project.root) == ["a.txt"]


async def test_a_damaged_store_is_set_aside(project):
    (project.home / "checkpoints").mkdir(parents=True)
    (project.home / "checkpoints/store.db").write_bytes(b"not a database" * 100)
    await project.run(call("write_file", path="b.txt", content="b"), session="s")
    assert project.cli("rewind", "s", "--turn", "1").returncode == 0
    assert os.listdir(project.root) == []
