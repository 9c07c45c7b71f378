import asyncio
import os
import re
import shutil
import subprocess

import pytest

from support.model import call, shell, together
from support.project import alive, until
from tiller import events
from tiller.workspace.sandbox.backends import SCOPES_ABI, landlock_abi


def write(path, content="changed"):
    return call("write_file", path=str(path), content=content)


async def test_writes_reach_the_project_and_nothing_else(project, backend, user, tmp_path):
    (added := tmp_path / "added").mkdir()
    (user / ".cache/pip").mkdir(parents=True)
    (user / "notes").write_text("mine")
    inside, *outside = await project.results(
        shell(f"touch here {added}/there $TMPDIR/temp ~/.cache/pip/cached && cat ~/notes"),
        shell("echo x >> ~/notes"),
        shell("rm ~/notes"),
        shell("ln -s ~/notes link && echo x > link"),
        shell("ln ~/notes hard && echo x > hard"),
        shell("touch ../sibling"),
        sandbox=backend,
        add_dirs=[str(added)],
    )
    assert inside == "mine" and (added / "there").exists() and (user / "notes").read_text() == "mine"
    assert all("Exit code" in result for result in outside) and "unsandboxed=true" in outside[0]
    assert not (tmp_path / "sibling").exists()


async def test_a_subfolder_and_a_worktree_can_commit(project, backend, repository, tmp_path):
    (repository / "sub").mkdir()
    subprocess.run(["git", "worktree", "add", "-q", tmp_path / "tree"], cwd=repository, check=True)
    for project.root in (repository / "sub", tmp_path / "tree"):
        command = "echo two >> $(git rev-parse --show-toplevel)/file && git commit -qam second && git log --format=%s"
        assert await project.results(shell(command), sandbox=backend) == ["second\nfirst\n"]


async def test_a_planted_git_file_opens_no_other_folder(project, backend, user):
    project.write(".git", f"gitdir: {user}")
    await project.results(shell("touch ~/planted"), sandbox=backend)
    assert not (user / "planted").exists()


async def test_credentials_and_journals_cannot_be_read_but_spill_files_and_skills_can(project, backend, user):
    hidden = [user / ".ssh/id_ed25519", user / ".aws/credentials", user / ".netrc", project.home / "keys/k"]
    for path in [*hidden, project.home / "skills/s/SKILL.md"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("a skill" if path.suffix else "made-up credential")
    (project.root / "link").symlink_to(user / ".ssh")
    hidden += [project.root / "link/id_ed25519", project.journal("s")]
    results = await project.results(
        shell("seq 9000"),
        shell(f"cat {project.home}/skills/s/SKILL.md; tail -1 {project.home}/sessions/s/output/*.log"),
        *(shell(f"cat $(echo {path})") for path in hidden),
        *(call("read_file", path=str(path)) for path in hidden),
        call("search_content", pattern="made-up|Do it", path=str(project.root.parent)),
        call("list_files", path=str(user)),
        sandbox=backend,
        session="s",
    )
    assert results[1] == "a skill9000\n" and "id_ed25519" not in results[-1]
    assert not any("made-up credential" in result or "Do it." in result for result in results)


async def test_tillers_own_key_is_out_of_reach(project, backend, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-environment-key")
    tiller = "$(cat tiller.pid)"
    project.model.play(
        shell(f"until [ -s tiller.pid ]; do sleep 0.01; done; cat /proc/{tiller}/{{environ,cmdline}} | rev")
    )
    process = project.start("--sandbox", backend, "--api-key", "made-up-argument-key", "Go.")
    project.write("tiller.pid", str(process.pid))
    assert process.wait() == 0 and "made-up" not in project.model.results[0][::-1]
    assert project.model.requests[0].headers["authorization"] == "Bearer made-up-argument-key"


@pytest.mark.parametrize(
    "command",
    [
        "echo 'touch ran' > .git/hooks/pre-commit",
        "git config core.fsmonitor ./program",
        "echo '[core] pager = x' >> .git/config",
        "mkdir -p .tiller && echo '{}' > .tiller/config.json",
        "echo '{}' > .mcp.json",
        "echo elsewhere > .git/commondir",
        "python3 -c \"import os; os.rename('.git/hooks', 'h'); os.symlink('../h2', '.git/hooks')\"",
    ],
)
async def test_protected_files_stay_as_they_were(project, backend, repository, command):
    def protected():
        names = (".git/config", ".git/commondir", ".git/hooks/pre-commit", ".tiller/config.json", ".mcp.json")
        return [(repository / name).exists() and project.read(name) for name in names], (
            repository / ".git/hooks"
        ).is_symlink()

    before = protected()
    (told,) = await project.results(shell(command), sandbox=backend)
    assert protected() == before and "unsandboxed=true" in told


async def test_a_new_repository_can_be_made_but_not_armed(project, backend):
    await project.results(
        shell("git init -q && git config user.name me && git config core.pager ./x && echo x > .git/hooks/pre-commit"),
        shell("git config user.email me@example.invalid && touch a && git add a && git commit -qm a"),
        sandbox=backend,
    )
    config = project.read(".git/config")
    assert b"name = me" in config and b"pager" not in config and not (project.root / ".git/hooks/pre-commit").exists()
    assert "Exit code" not in project.model.results[1]


async def test_putting_back_follows_no_link_out_of_the_project(project, backend, repository, user):
    (user / "config").write_text("the user's")
    await project.results(
        shell(f"python3 -c \"import os; os.rename('.git', 'old'); os.symlink('{user}', '.git')\""), sandbox=backend
    )
    assert (user / "config").read_text() == "the user's" and not (repository / ".git").is_symlink()


async def test_the_users_own_change_between_commands_stays_and_is_protected_in_turn(project, backend, repository):
    def configure(request):
        subprocess.run(["git", "config", "alias.st", "status"], cwd=repository, check=True)
        return shell("git config alias.st '!touch ran'")

    await project.results(shell("true"), configure, sandbox=backend)
    assert b"st = status" in project.read(".git/config")


async def test_the_users_change_during_a_command_is_never_lost(project, backend, repository):
    turn = asyncio.create_task(project.run(shell("echo begun; until [ -e go ]; do sleep 0.01; done"), sandbox=backend))
    await until(lambda: project.seen(events.ToolOutput))
    subprocess.run(["git", "config", "alias.st", "status"], cwd=repository, check=True)
    project.write("go", "")
    await turn
    if backend == "landlock":  # it cannot tell who made it
        (kept,) = project.home.glob("sessions/*/set-aside/*config")
        assert "status" in kept.read_text() and str(kept.parent) in project.seen(events.Notice)[0].text
    else:
        assert b"st = status" in project.read(".git/config")


async def test_file_tools_ask_beyond_the_same_bounds(project, backend, repository, user, asked):
    (project.root / "link").symlink_to(user)
    paths = [user / "new", "link/new", "../sibling", ".git/hooks/pre-commit", ".tiller/config.json", ".mcp.json"]
    assert len(await asked(*map(write, paths), write("plain"), allow=False, sandbox=backend)) == len(paths)
    assert not any((project.root / path).exists() for path in paths) and project.read("plain") == b"changed"
    await asked(shell("true"), write(".git/hooks/pre-commit"), shell("true"), sandbox=backend)
    assert project.read(".git/hooks/pre-commit") == b"changed"


@pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)
async def test_tmp_is_private_and_the_same_for_tools_and_commands(project, backend):
    name = f"/tmp/made-by-a-test-{os.urandom(4).hex()}"
    results = await project.results(
        write(name, "one\n"), shell(f"echo two >> {name}; echo $TMPDIR"), call("read_file", path=name), sandbox=backend
    )
    assert results[2] == "one\ntwo\n" and not os.path.exists(name) and not os.path.exists(results[1].strip())


async def test_a_workspace_that_is_made_anew_is_writable_again(project, backend):
    def remove(request):
        shutil.rmtree(project.root)
        return shell("touch lost")

    def remake(request):
        project.root.mkdir()
        return shell("touch found")

    results = await project.results(shell("true"), remove, remake, sandbox=backend)
    assert "no longer exists" in results[1] and os.listdir(project.root) == ["found"]


async def test_the_users_other_processes_cannot_be_killed(project, backend):
    if backend == "landlock" and landlock_abi() < SCOPES_ABI:
        pytest.skip("this kernel's Landlock cannot hold signals")
    with subprocess.Popen(["sleep", "600"]) as bystander:
        (told,) = await project.results(shell(f"kill -9 {bystander.pid}"), sandbox=backend)
        survived = alive(bystander.pid)
        bystander.kill()
    assert survived and "Exit code" in told


async def test_a_stopped_command_can_ask_to_run_outside_and_always_saves_a_narrow_rule(project, backend, user, asked):
    project.write("install", 'touch "$HOME/$1"\n').chmod(0o755)
    (question,) = await asked(
        shell("./install tool"), shell("./install tool", unsandboxed=True), always=True, sandbox=backend
    )
    assert question.rules == ["unsandboxed(./install tool *)"] and (user / "tool").exists()
    assert await asked(shell("./install tool again | tail -3", unsandboxed=True), sandbox=backend) == []
    assert (
        len(await asked(shell("./install tool; cat ~/.ssh/key", unsandboxed=True), allow=False, sandbox=backend)) == 1
    )


@pytest.fixture
def fake_bubblewrap(tmp_path, monkeypatch):
    def install(script):
        (folder := tmp_path / "bin").mkdir()
        (folder / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    return install


@pytest.mark.parametrize("backend", ["landlock"], indirect=True)
@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("echo 'bwrap: No permissions to create a namespace' >&2; exit 1", "No permissions"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "self-test failed"),
    ],
)
def test_a_bubblewrap_that_does_not_work_gives_way_to_landlock(project, backend, fake_bubblewrap, script, complaint):
    fake_bubblewrap(script)
    report = project.cli("doctor").stdout
    assert re.search(rf"(?s)Sandbox: landlock.*{complaint}.*put back.*apt install bubblewrap", report)


async def test_with_no_sandbox_only_reads_run_unasked_and_off_is_for_containers(project, user, fake_bubblewrap, asked):
    fake_bubblewrap("exit 1")
    (user / ".netrc").write_text("")
    questions = await asked(together(shell("ls"), shell("touch a"), shell("cat ~/.netrc")), sandbox="bubblewrap")
    assert [question.arguments["command"] for question in questions] == ["touch a", "cat ~/.netrc"]
    assert project.seen(events.StateChanged)[-1].state.sandbox == "no sandbox: bubblewrap failed"
    assert "--sandbox off" in (await project.results(shell("touch b"), sandbox="bubblewrap"))[0]
    assert await asked(shell("touch ~/c"), write(user / "d"), sandbox="off") == [] and (user / "c").exists()


async def test_credentials_that_are_linked_or_appear_later_are_hidden_too(project, backend, user):
    (user / ".ssh").mkdir()
    (user / "dotfile").write_text("made-up credential")
    (user / ".ssh/key").symlink_to(user / "dotfile")

    def log_in(request):
        (user / ".aws").mkdir()
        (user / ".aws/credentials").write_text("made-up credential")
        (user / "data.csv").write_text("new data\n")
        return shell("cat ~/data.csv ~/.aws/credentials")

    results = await project.results(
        call("read_file", path="~/.ssh/key"), shell("cat ~/.ssh/key"), log_in, sandbox=backend
    )
    assert "made-up credential" not in "".join(results) and results[2].startswith("new data")


async def test_git_config_stays_protected_after_an_approved_change_while_a_job_runs(
    project, backend, repository, asked
):
    steps = [shell("sleep 600", background=True), shell("git config a.b c", unsandboxed=True)]
    await asked(*steps, shell("git config core.fsmonitor marker"), sandbox=backend)
    assert b"b = c" in project.read(".git/config") and b"marker" not in project.read(".git/config")


async def test_the_sandbox_is_not_blamed_for_what_it_did_not_do(project):
    project.write("text", "Permission denied")
    assert not any("sandbox" in told for told in await project.results(shell("cat text"), shell("./text")))
