import os
import shutil
import subprocess

import pytest
from PIL import Image

from support.model import call, say, shell

WAIT = "until [ -e go ]; do sleep 0.01; done"


def sent(project):
    return project.model.requests[-1].body["messages"][-1]["content"]


@pytest.mark.parametrize("data", ["a\rb\rc", "\x1b[200~a\rb\rc\x1b[201~"])
def test_a_paste_is_one_draft_and_sends_nothing(project, tui, data):
    tui().send(data).has_draft("a\nb\nc")
    assert project.model.requests == []


def test_a_long_paste_is_folded_and_sent_whole(project, tui):
    text = "\n".join(f"row\t{n}" for n in range(3000))
    terminal = tui().send(f"see \x1b[200~{text}\x1b[201~!").has_draft("see [Pasted 3,000 lines]!")
    terminal.press("enter").see("Done.", "more lines")
    assert sent(project) == f"see {text}!"


def test_the_cursor_is_on_the_caret_and_editing_goes_by_grapheme(project, tui):
    terminal = tui().send("你好ab").press("left", "left").send("，").has_draft("你好，ab")
    assert terminal.cursor == (2 + 6, terminal.find("你")[1])
    terminal.send("👨‍👩‍👧e\u0301").press("left", "backspace", "right", "backspace", "enter").see("Done.")
    assert sent(project) == "你好，ab"


def test_no_early_key_is_lost(project, open_terminal):
    terminal = open_terminal("--base-url", project.model.url, "--model", "m", typed_ahead=b"before ")
    terminal.until(lambda: b"\x1b[?1049h" in terminal.output).enter("during").send("after").see("Done.").has_draft(
        "after"
    )
    assert sent(project) == "before during"


def test_history_is_recalled_at_the_drafts_edges_and_keeps_the_draft(project, tui):
    tui().enter("older").see("Done.").enter("newer").see("❯ newer").press("ctrl+d").wait()
    terminal = (
        tui().send("one").press("ctrl+j").send("two").press("shift+enter").send("three").has_draft("one\ntwo\nthree")
    )
    terminal.press("alt+up", "alt+up", "alt+up").send("!").has_draft("one!\ntwo\nthree")
    terminal.press("up").has_draft("newer").press("up").has_draft("older").press("down", "down").has_draft(
        "one!\ntwo\nthree"
    )
    terminal.press("escape").has_draft("").press("up").has_draft("one!\ntwo\nthree").press("ctrl+c").has_draft("")
    terminal.press("ctrl+r").see("History").send("old").lose("newer").press("enter").has_draft("older")


def test_history_belongs_to_a_workspace(project, tui, tmp_path):
    tui().enter("private").see("Done.")
    tui("-w", str(tmp_path)).press("up").send("x").has_draft("x")


def test_at_completes_a_path_and_attaches_the_file(project, tui):
    project.write("src/my_helpers.py", "SECRET_SAUCE = 1\n")
    project.write("src/other.py", "")
    project.model.play(call("write_file", path="src/my_helpers.py", content="new"))
    terminal = tui().send("Read @myhlp").see("❯ src/my_helpers.py").press("tab").has_draft("Read @src/my_helpers.py")
    terminal.press("enter").see("attached src/my_helpers.py", "Done.")
    assert "SECRET_SAUCE" in project.model.requests[0].text and project.read("src/my_helpers.py") == b"new"


def test_slash_completes_commands_and_skills_in_a_list_of_the_set_size(project, tui):
    project.configure(ui={"popup": 3})
    project.write(
        ".claude/skills/tidy/SKILL.md",
        "\ufeff---\r\nname: tidy\r\ndescription: use when: messy\r\n---\r\nTidy $ARGUMENTS.",
    )
    terminal = tui().send("/").see("❯ /help")
    assert sum(row[3:4] == "/" for row in terminal.rows) == 3
    terminal.send("tid").see("use when: messy").press("tab").send("the shed").press("enter").see("Done.")
    assert "Tidy the shed." in sent(project)
    terminal.send("/stat").see("❯ /status").press("enter").see("Endpoint")


def test_an_images_path_attaches_it_unless_the_model_cannot_see(project, tui):
    Image.new("RGB", (9, 9)).save(project.root / "my shot.png")
    tui().enter("What is my\\ shot.png?").see("attached my shot.png", "Done.")
    assert "data:image/png" in project.model.requests[0].text
    project.configure(vision=False)
    terminal = tui().enter("@'my shot.png'").see("Remove the @").has_draft("@'my shot.png'").press("ctrl+u")
    terminal.enter("Delete 'my shot.png'").see("Only its name", "Done.").press("ctrl+v").see(
        "scripted cannot see images."
    )
    assert len(project.model.requests) == 2 and "data:image" not in project.model.requests[1].text


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xclip")), reason="needs Xvfb and xclip")
def test_ctrl_v_pastes_the_clipboards_image(project, tui, monkeypatch):
    Image.new("RGB", (9, 9)).save(project.root / "copied.png")
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE) as display:
        try:
            monkeypatch.setenv("DISPLAY", f":{int(display.stdout.readline())}")
            copy = ["xclip", "-selection", "clipboard", "-t", "image/png", project.root / "copied.png"]
            subprocess.run(copy, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            tui().press("ctrl+v").has_draft("[Image 1]").press("enter").see("Done.")
        finally:
            display.terminate()
    assert "data:image/png" in project.model.requests[0].text


def test_bang_runs_a_command_and_the_model_reads_it_later(project, tui):
    terminal = tui("--approval", "deny").enter("!echo $((6 * 7)) | tee out").see("You ran", "└ 42")
    assert project.model.requests == [] and project.read("out") == b"42\n"
    assert terminal.enter("And?").see("Done.").text.count("You ran") == 1 and "42" in sent(project)
    terminal.enter("!echo begun; sleep 600").see("└ begun").press("ctrl+c").see("[Interrupted.]")


def test_the_draft_is_edited_in_the_users_editor(project, tui, monkeypatch):
    project.write("editor", 'stty -a > modes; echo " and more" >> "$1"\n')
    monkeypatch.setenv("EDITOR", "sh editor")
    tui().send("draft").press("ctrl+g").has_draft("draft and more")
    assert b" icanon" in project.read("modes")


def test_a_message_sent_meanwhile_is_queued_and_can_be_taken_back(project, tui):
    project.model.play(shell(WAIT))
    terminal = (
        tui().enter("Go.").see("Running").enter("keep this").enter("drop this").see("queued: keep this", "drop this")
    )
    terminal.press("up").has_draft("drop this")
    project.write("go", "")
    terminal.see("❯ keep this", "Done.").lose("queued")
    assert sent(project) == "keep this" and "drop this" not in project.model.requests[-1].text


@pytest.mark.parametrize("key", ["ctrl+c", "escape"])
def test_a_prompt_that_produced_nothing_returns_to_the_composer(project, tui, key):
    project.model.play(say("never", stall_after=0))
    terminal = tui().enter("oops").see("Working")
    terminal.until(lambda: project.model.requests).press(key).has_draft("oops").send("!").press("enter").see("Done.")
    assert project.model.requests[-1].body["messages"][1:] == [{"role": "user", "content": "oops!"}]
    assert terminal.text.count("❯ oops") == 1


def test_interrupting_kills_the_command_and_hands_back_the_queue(project, tui):
    project.model.play(shell("echo $$ > pid; sleep 600"))
    terminal = tui().enter("Go.").see("Running").enter("later").see("queued")
    pid = project.pid("pid")
    terminal.send("\x1b").see("Interrupted.").has_draft("later")
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_ctrl_b_makes_a_job_of_a_running_command(project, tui):
    project.model.play(shell("echo serving; sleep 600"))
    terminal = tui(size=(80, 40)).enter("Go.").see("└ serving").press("ctrl+b").see("Done.", "1 job")
    assert "job 1" in project.model.results[0]
    terminal.enter("/jobs").see("│ running").enter("/job 1").see("▎ serving").enter("/cancel-job 1").see(
        "cancelled"
    ).lose("1 job")
