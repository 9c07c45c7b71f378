import asyncio
import json
import os

import pytest

from support.model import call, say, shell
from support.project import until, wait_until
from tiller.agent import checkpoints
from tiller.workspace.history import tree, watcher

pytestmark = pytest.mark.usefixtures("quick")
LINES = "".join(f"line {n}\n" for n in range(20))


async def turn(project, session, *calls, prompt="Do it."):
    project.model.play(*calls, say("Done."))
    result = await session.run(prompt)
    assert result.status == "done", result.error
    return result


def edit(old, new, path="a.txt"):
    return call("edit_file", path=path, old_text=old, new_text=new)


@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize(
    "command",
    [
        "sed -i s/line/row/ a.txt",
        "rm a.txt; echo new > b.txt",
        "mv a.txt d/e/b.txt",
        "mv d other && echo more >> other/e/deep.txt",
        "mv d tmp; mv empty d; mv tmp empty",
        "rm -r d empty",
        "rm -r d; echo file > d",
        "rm -r d; ln -s empty d",
        "rm a.txt; mkdir -p a.txt/inner; touch a.txt/inner/x",
        "chmod 755 a.txt; chmod 700 d",
        "echo x > a.txt; chmod 444 a.txt",
        "ln -sfn d link; ln -s nowhere dangling",
        "rm link; echo plain > link",
        "echo through >> link",
        "echo more >> d/hard.txt",
        "echo A=2 > .env; rm run.sh blob",
        "mkdir -p x/y/z; echo 1 > 'x/y/z/a b\nü'",
        "cp -p a.txt kept; sed s/line/LINE/ kept > a.txt; touch -r kept a.txt; rm kept",
    ],
)
async def test_a_command_is_undone_and_redone(project, snapshot, monkeypatch, command, watched):
    if not watched:
        monkeypatch.setattr(watcher.Watcher, "drain", lambda self: None)
    files = {"a.txt": LINES, "d/e/deep.txt": "\ufeffa\r\n", ".env": "A=1", ".gitignore": ".env\n", "blob": b"\0\xff"}
    for name, content in files.items():
        project.write(name, content)
    project.write("run.sh", "true").chmod(0o750)
    os.link(project.write("twin.txt", "twin\n"), project.root / "d/hard.txt")
    (project.root / "empty").mkdir()
    (project.root / "link").symlink_to("a.txt")
    before = snapshot(project.root)
    async with project.open(verify="off") as session:
        await turn(project, session, shell(command))
        after = snapshot(project.root)
        assert after != before
        assert (await session.invoke("undo")).status == "ok"
        assert snapshot(project.root) == before
        assert (await session.invoke("redo")).status == "ok"
        assert snapshot(project.root) == after


async def test_a_file_that_the_user_made_after_a_failed_read_stays(project):
    async with project.open() as session:
        await turn(project, session, call("read_file", path="n.txt"), shell("touch other"))
        project.write("n.txt", "mine")
        await session.invoke("undo")
    assert os.listdir(project.root) == ["n.txt"]


async def test_what_the_user_saves_between_two_steps_stays(project):
    project.write("a.txt", LINES)

    def user_saves(request):
        project.write("a.txt", project.read("a.txt").replace(b"line 9\n", b"mine\n"))
        project.write("notes.txt", "mine")
        return shell("sed -i 's/line 18/second/' a.txt")

    async with project.open() as session:
        assert (await turn(project, session, edit("line 2\n", "first\n"), user_saves)).changed_files == ["a.txt"]
        await session.invoke("undo")
    assert (project.read("a.txt").decode(), project.read("notes.txt")) == (LINES.replace("line 9", "mine"), b"mine")


async def test_a_save_through_a_hard_link_is_stored(project):
    project.write("a.txt", "old")
    async with project.open() as session:
        await turn(project, session, shell("ln a.txt b.txt"))
        project.write("b.txt", "mine")
        await turn(project, session, shell("rm a.txt"))
        await session.invoke("undo")
    assert project.read("a.txt") == b"mine"


async def test_a_conflict_changes_nothing_and_exits_5(project, snapshot):
    project.write("a.txt", LINES)
    await project.run(edit("line 2\n", "agent\n"), call("write_file", path="b.txt", content="b"), session="s")
    project.write("a.txt", LINES.replace("line 2\n", "agent, and mine\n"))
    before = snapshot(project.root)
    refused = project.cli("rewind", "s", "--turn", "1")
    assert (refused.returncode, snapshot(project.root)) == (5, before)
    assert "a.txt" in refused.stderr
    assert project.cli("rewind", "s", "--turn", "1", "--skip-conflicts").returncode == 0
    assert snapshot(project.root) == {"a.txt": before["a.txt"]}
    assert project.cli("rewind", "s", "--redo").returncode == 0
    assert snapshot(project.root) == before


async def test_half_of_a_move_is_not_taken_back(project):
    project.write("a.txt", "first")
    await project.run(shell("mv a.txt b.txt; echo >> b.txt"), shell("mv b.txt c.txt"), session="s")
    project.write("a.txt", "second")
    assert project.cli("rewind", "s", "--turn", "1", "--skip-conflicts").returncode == 0
    assert (project.read("a.txt"), project.read("c.txt")) == (b"second", b"first\n")


async def test_a_subfolder_leaves_its_sibling_and_every_repository_alone(project, snapshot, git):
    top = project.root
    for name in ("app/a.txt", "app/nested/n.txt", "lib/b.txt"):
        project.write(name, "old\n")
    git(top / "app/nested", "init")
    git(top, "init")
    project.root = top / "app"
    project.write("../lib/b.txt", "mine\n")
    before = snapshot(top)
    async with project.open() as session:
        result = await turn(project, session, shell("sed -i s/old/new/ a.txt nested/n.txt"))
        assert result.changed_files == ["a.txt", "nested/n.txt"]
        project.write("../lib/b.txt", "mine again\n")
        await session.invoke("undo")
    assert snapshot(top) == before | {"lib/b.txt": (before["lib/b.txt"][0], b"mine again\n")}


async def test_a_move_of_head_needs_consent(project, git):
    project.write("a.txt", LINES)
    git(project.root, "init")
    await project.run(edit("line 2\n", "agent\n"), session="s")
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "Keep it")
    refused = project.cli("rewind", "s", "--turn", "1")
    assert refused.returncode == 5 and "HEAD has moved" in refused.stderr and b"agent" in project.read("a.txt")
    assert project.cli("rewind", "s", "--turn", "1", "--yes").returncode == 0
    assert project.read("a.txt").decode() == LINES


@pytest.mark.parametrize("background", [False, True])
async def test_a_save_during_a_long_command_or_a_job_is_shown_and_kept(project, monkeypatch, background):
    monkeypatch.setattr(checkpoints, "CERTAIN_SECONDS", 1000 if background else -1)
    project.write("notes.txt", "old")
    project.write("wait.sh", "touch began; until grep -q mine notes.txt; do sleep 0.01; done")

    def user_saves(*_):
        wait_until((project.root / "began").exists)
        project.write("notes.txt", "mine")
        return say("Done.")

    async with project.open(verify="off") as session:
        project.model.play(
            call("write_file", path="b.txt", content="b"), shell("sh wait.sh notes.txt", background=background)
        )
        project.model.play(user_saves)
        running = asyncio.ensure_future(session.run("Go."))
        if not background:
            await until(user_saves)
        await running
        refused = await session.invoke("rewind", {"turn": 1})
        assert refused.failure == "not_applied" and "notes.txt" in refused.summary
        await session.invoke("rewind", {"turn": 1, "yes": True})
        assert project.read("notes.txt") == b"mine" and not (project.root / "b.txt").exists()
        await session.invoke("redo")
        await session.invoke("rewind", {"turn": 1, "yes": True, "uncertain": True})
        assert project.read("notes.txt") == b"old"


async def test_only_what_comes_early_in_a_long_command_is_certain(project, monkeypatch):
    monkeypatch.setattr(checkpoints, "CERTAIN_SECONDS", 1)
    project.write("d/a.txt", "mine")
    async with project.open() as session:
        await turn(project, session, shell("touch early; sleep 1.1; mv d/a.txt late"))
        outcome = await session.invoke("rewind", {"turn": 1, "yes": True})
    assert outcome.data["uncertain"] == ["late"] and "Removed: `early`" in outcome.summary
    assert project.read("d/a.txt") == project.read("late") == b"mine"


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("mv build/only .; echo >> only", "only"),
        ("mv build/only a.txt", "a.txt"),
        ("mv build scripts", "scripts/only"),
        ("echo > .gitignore; chmod 700 build", "build/only"),
        ("mv $'\\xff' named", "named"),
    ],
)
async def test_the_only_copy_of_a_file_that_was_not_covered_stays(project, command, path):
    project.write(".gitignore", "build\n")
    project.write("a.txt", "a")
    for name in ("build/only", "\udcff"):
        project.write(name, "mine")
    await asyncio.sleep(0.05)
    async with project.open() as session:
        await turn(project, session, shell(command))
        outcome = await session.invoke("rewind", {"turn": 1, "yes": True})
    assert path in outcome.data["uncertain"] and project.read(path).startswith(b"mine")


async def test_a_removed_dependency_tree_or_repository_is_named(project):
    for name in ("node_modules/a", "web/.git/a", "web/node_modules/a", "web/a", "__pycache__/a"):
        project.write(name, "x")
    async with project.open(sandbox="off", permissions={"allow": ["shell(*)"]}) as session:
        await turn(project, session, shell("rm -r node_modules __pycache__; mv web app"))
        outcome = await session.invoke("undo")
    assert (outcome.data["lost"], project.read("web/a")) == (["node_modules", "web/.git", "web/node_modules"], b"x")


async def test_diff_masks_what_an_env_file_once_held(project):
    project.write(".gitignore", ".env\n")
    project.write(".env", "SMTP_PASS=correct-horse-99\r\n")
    assert (await project.run(shell("echo PORT=2 > .env"), session="s")).changed_files == [".env"]
    async with project.open(session="s") as session:
        shown = (await session.invoke("diff")).summary
    assert "-SMTP_PASS=[masked" in shown and "horse" not in shown


async def test_conversation_and_files_go_back_apart_and_the_journal_keeps_all(project):
    async with project.open(session="s") as session:
        for word in ("alpha", "beta", "gamma"):
            await turn(project, session, shell(f"touch {word}.md"), prompt=f"Make {word}.")
        journal = project.journal("s").read_bytes()
        await session.invoke("rewind", {"turn": 3, "what": "files"})
        await turn(project, session)
        assert "Make gamma." in project.model.requests[-1].text
        await session.invoke("rewind", {"turn": 2, "what": "conversation"})
    await project.run(session="s")
    sent = project.model.requests[-1].text
    assert "Make alpha." in sent and "Make beta." not in sent and "Make gamma." not in sent
    assert sorted(os.listdir(project.root)) == ["alpha.md", "beta.md"]
    assert project.journal("s").read_bytes().startswith(journal)


async def test_redo_brings_the_conversation_back(project):
    async with project.open() as session:
        await turn(project, session, prompt="Remember this.")
        await session.invoke("undo")
        await session.invoke("redo")
        await turn(project, session)
        assert "no rewind" in (await session.invoke("redo")).summary
    assert "Remember this." in project.model.requests[-1].text


async def test_a_fork_can_undo_and_leaves_the_original(project):
    async with project.open(session="s") as session:
        await turn(project, session, shell("touch a.md"))
        await session.invoke("fork")
        original = project.journal("s").read_bytes()
        await session.invoke("undo")
    assert (os.listdir(project.root), project.journal("s").read_bytes()) == ([], original)


async def test_diff_of_a_turn_and_of_the_session_masks_secrets(project):
    project.write("a.txt", LINES)
    project.write(".env", "API_KEY=first-secret-value-123456\n")
    async with project.open() as session:
        await turn(project, session, edit("line 2\n", "two\n"))
        await turn(project, session, shell("echo DEBUG=1 >> .env"))
        last, whole = await session.invoke("diff"), await session.invoke("diff", {"scope": "session"})
    assert (list(last.data), list(whole.data)) == ([".env"], [".env", "a.txt"])
    assert "-line 2\n+two" in whole.summary and "+DEBUG=1" in whole.summary
    assert "first-secret" not in whole.summary + json.dumps(whole.data)


async def test_what_is_too_large_is_named_and_build_trees_are_left(project):
    project.configure(checkpoints={"max_file_mb": 1})
    project.write("big.bin", big := os.urandom(2 << 20))
    project.write("big.txt", text := "first\n" + "filler\n" * 300_000)
    project.write(".gitignore", "build/\n")
    async with project.open(verify="off") as session:
        making = "echo more >> big.bin; mkdir build node_modules; touch build/a node_modules/b"
        await turn(project, session, shell(making), call("read_file", path="big.txt"), edit("first", "x", "big.txt"))
        outcome = await session.invoke("undo")
    assert outcome.data["lost"] == ["big.bin"] and "big.bin" in outcome.summary
    assert (project.read("big.bin"), project.read("big.txt").decode()) == (big + b"more\n", text)
    assert (project.root / "build/a").exists() and (project.root / "node_modules/b").exists()


@pytest.mark.parametrize("why", ["home", "size"])
async def test_in_a_huge_folder_file_tools_are_still_undone(project, monkeypatch, why):
    for n in range(30):
        project.write(f"d{n}/a.txt", LINES)
    if why == "home":
        monkeypatch.setenv("HOME", str(project.root))
    else:
        monkeypatch.setattr(tree, "MAX_PATHS", 20)
    async with project.open(sandbox="off", permissions={"allow": ["shell(*)", "write(**)"]}) as session:
        result = await turn(project, session, edit("line 2\n", "two\n", "d1/a.txt"), shell("touch d2/new"))
        assert any("too large to follow" in note for note in result.notes)
        await session.invoke("undo")
    assert project.read("d1/a.txt").decode() == LINES


async def test_an_old_session_stays_unless_retention_is_set(project):
    await project.run(session="old")
    for path in (*project.journal("old").parent.iterdir(), project.journal("old").parent):
        os.utime(path, (path.stat().st_mtime - 31 * 86400,) * 2)
    for flags, stays in (
        ([], True),
        (["--session-retention-days", "32"], True),
        (["--session-retention-days", "30"], False),
    ):
        assert project.headless(*flags, "Go.").returncode == 0
        assert project.journal("old").exists() == stays


@pytest.mark.parametrize(
    ("arguments", "says"), [(["s"], "--turn"), (["s", "--turn", "2"], "no turn 2"), (["x", "--turn", "1"], "x")]
)
async def test_bad_arguments(project, arguments, says):
    await project.run(session="s")
    refused = project.cli("rewind", *arguments)
    assert refused.returncode == 2 and says in refused.stderr


async def test_history_numbers_turns_as_rewind_does(project):
    await project.run(shell("touch a.md"), session="s", prompt="First.", max_turns=1)
    await project.run(session="s", prompt=None)
    await project.run(shell("touch b.md"), session="s", prompt="Second.")
    async with project.open(session="s") as session:
        turns = (await session.invoke("history")).data
        assert [(turn["turn"], turn["prompt"], turn["status"]) for turn in turns] == [
            (1, "First.", "done"),
            (2, "Second.", "done"),
        ]
        await session.invoke("rewind", {"turn": 2})
    assert os.listdir(project.root) == ["a.md"]
