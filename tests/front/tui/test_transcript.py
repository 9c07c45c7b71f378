import re
import threading

import pytest

from support.model import HttpError, call, say, shell, together

LONG = "".join(f"- line {n:03}\n" for n in range(200))
WAIT = "until [ -e go ]; do sleep 0.01; done"


def test_a_whole_turn(project, tui):
    project.write("a.py", "x = 1\ny = 2\n")
    looking = together(call("read_file", path="a.py"), call("search_content", pattern="x"), call("read_file", path="b"))
    looking.thinking = "Let me look."
    answer = "## Done\n\n1. **x** is `3`\n   - nested\n\n> quoted\n\n"
    answer += "| a | b |\n|---|--:|\n| left | 10 |\n\n```py\nx = 3\n```"
    project.model.play(
        looking, call("edit_file", path="a.py", old_text="1", new_text="3"), shell("seq 7; exit 2"), say(answer)
    )
    terminal = tui("--banner", "compact", "--verify", "grep 3 a.py", size=(60, 47))
    terminal.enter("Fix it.").see("Changed").lose("Working")
    assert terminal.text == SNAPSHOT


SNAPSHOT = """
  Tiller  ~/work

❯ Fix it.

✻ Thought  Let me look.

● Read 2 files, searched 1 pattern (1 failed)  a.py  x  b

● Edit a.py  +1 -1
    1 - x = 1
    1 + x = 3
    2   y = 2

● Run seq 7; exit 2
  └ 4
    5
    6
    7
    [Exit code 2.]
    … 3 more lines (click or Ctrl+O)

  Done

  1. x is 3
     ◦ nested

  │ quoted

  a    │  b
  ─────┼───
  left │ 10

  ▎ x = 3

● Check grep 3 a.py
  └ x = 3
    [Passed.]

◆ Changed a.py
✓ passed: grep 3 a.py


────────────────────────────────────────────────────────────
❯ Ask anything.  / commands   @ files   ! shell
────────────────────────────────────────────────────────────
  scripted · medium · auto        1% context · cost unknown"""


def test_a_resumed_session_looks_as_it_did(project, tui):
    project.model.play(shell("echo hi"), say("One.\n\n```sh\nls\n```", thinking="Hm."))
    first = tui("--session", "s").enter("Go.").see("▎ ls").lose("Working").enter("!echo mine").see("└ mine")
    before = first.text
    first.press("ctrl+d").wait()
    assert tui("--continue").text.split("───")[0] == before.split("───")[0]


def test_text_thinking_and_output_show_while_they_stream(project, tui):
    thought, text = threading.Event(), threading.Event()
    first = shell(f"echo live; {WAIT}")
    first.thinking, first.gate = "pondering deeply", (2, thought)
    project.model.play(first, say("first half second hal", gate=(2, text)))
    terminal = tui().enter("Go.").see("Thinking…", "ponderin")
    thought.set()
    terminal.see("└ live", "Running", "1 agent")
    project.write("go", "")
    assert "second" not in terminal.see("first half").text
    text.set()
    terminal.see("first half second hal")


def test_a_click_opens_one_entry_and_ctrl_o_all(project, tui):
    project.write("f", "file content\n")
    project.model.play(call("read_file", path="f"), shell("seq 101 109"))
    terminal = tui(size=(80, 40)).enter("Go.").see("Done.")
    terminal.click("more lines").see("└ 101")
    assert "file content" not in terminal.text
    terminal.press("ctrl+o").see("file content", "└ 101").press("ctrl+o").lose("file content").lose("└ 101")


def test_a_click_on_a_path_opens_the_editor_at_its_line(project, tui, monkeypatch):
    project.write("src/a.py", "")
    project.write("editor", 'echo "$@" > opened\n')
    monkeypatch.setenv("EDITOR", "sh editor")
    project.model.play(say("See `src/a.py:12`."))
    tui().enter("Go.").see("src/a.py:12").lose("Working").click("src/a.py").until(
        lambda: (
            (project.root / "opened").exists() and project.read("opened") == f"+12 {project.root}/src/a.py\n".encode()
        )
    )


def test_the_plan_is_a_live_checklist(project, tui):
    steps = [{"step": "Look", "status": "completed"}, {"step": "Fix", "status": "in_progress"}, {"step": "Test"}]
    project.model.play(call("update_plan", steps=[{"step": "Look"}]), call("update_plan", steps=steps), shell(WAIT))
    terminal = tui().enter("Go.").see("plan 1/3", "Running")
    assert terminal.rows[-7:-4] == ["  ✓ Look", "  ▸ Fix", "  ○ Test"]


def test_escape_sequences_are_never_obeyed(project, tui):
    evil = "\x1b[2J\x1b]0;title\x07\x1b]52;c;eA==\x07\x9b31m\x1bc"
    project.write("evil", f"{evil}from a file\n")
    project.write(f"name{evil}".replace("/", ""), "")
    reply = say(f"text{evil} &#27;[2J [l](x{evil})\n\n```\ncode{evil}\n```\n\n| {evil} |\n|-|\n| end |", thinking=evil)
    project.model.play(shell(f"cat evil # {evil}"), call("write_file", path=f"w{evil}", content=evil), reply)
    terminal = (
        tui("--allow", "shell(*)", size=(80, 50))
        .enter(f"Go{evil}")
        .see("end", "from a file", "Changed")
        .lose("Working")
        .press("ctrl+o")
        .send("@")
        .see("evil")
    )
    terminal.press("ctrl+d").wait()
    assert not re.search(rb"\x1b\[2J|\x1b\]0|\x1b\]52|\xc2\x9b|\x1bc", terminal.output)


def test_the_view_holds_still_while_the_user_reads(project, tui):
    gate = threading.Event()
    project.model.play(say(LONG, gate=(2, gate)))
    terminal = tui().enter("Go.").see("line 099").press("pageup").see("More below")
    reading = terminal.rows[:15]
    gate.set()
    terminal.lose("Working").send("typing").has_draft("typing")
    assert terminal.rows[:15] == reading and b"\x1b[2J" not in terminal.output
    terminal.mouse(64, 5, 5).until(lambda: terminal.rows[3:15] == reading[:12])
    terminal.press("ctrl+end").see("line 199").press("ctrl+home").see("line 000").press("enter").see(
        "❯ typing", "Done."
    )


def test_copied_code_is_the_source_without_gutters_or_wraps(project, tui):
    command = "curl " + " ".join(f"--flag-{n:02}" for n in range(20))[:195]
    project.model.play(say(f"Run:\n\n```sh\n{command}\n\tindented  \nlast\n```"))
    terminal = tui().enter("Go.").see("▎ last").lose("Working")
    top = terminal.find("curl")[1]
    terminal.drag((0, top), (79, top + 2)).press("ctrl+c").until(lambda: terminal.clipboard == command)
    terminal.see("Copied 200").drag(terminal.find("curl"), (5, terminal.find("▎ last")[1])).press("ctrl+c")
    terminal.until(lambda: terminal.clipboard == f"{command}\n\tindented  \nla")
    terminal.mouse(2, 10, top).see("Copy this entry").click("Copy this entry")
    terminal.until(lambda: terminal.clipboard == f"{command}\n\tindented  \nlast")
    terminal.press("ctrl+y").until(lambda: terminal.clipboard.startswith("Run:\n\n```sh"))


def test_a_retry_takes_back_the_partial_reply_and_enter_goes_on_after_a_failure(project, tui):
    project.model.play(say("PARTIAL PARTIAL", cut_after=2), HttpError(400, "Not like that"), say("Recovered."))
    terminal = tui().enter("Go.").see("Retrying", "Not like that", "Press Enter to go on")
    assert "PARTIAL" not in terminal.text
    terminal.press("enter").see("Recovered.")


@pytest.mark.parametrize(
    ("arguments", "background", "variables", "colour"),
    [
        ([], "0000/0000/0000", {}, b"38;5;79m"),
        ([], "ffff/ffff/ffff", {}, b"38;5;30m"),
        ([], None, {"COLORFGBG": "0;15"}, b"38;5;30m"),
        (["--color-scheme", "light"], "0000/0000/0000", {"COLORTERM": "truecolor"}, b"38;2;0;121;107m"),
        ([], "ffff/ffff/ffff", {"NO_COLOR": "1"}, None),
    ],
)
def test_colours_suit_the_background(tui, monkeypatch, arguments, background, variables, colour):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    terminal = tui(*arguments, background=background).send("x").has_draft("x")
    assert colour in terminal.output if colour else b"38;" not in terminal.output
