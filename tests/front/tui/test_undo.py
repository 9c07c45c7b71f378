from support.model import call, say, shell


def test_diff_undo_redo_and_the_picker(project, tui):
    project.write("a.txt", "old\n")
    project.model.play(call("edit_file", path="a.txt", old_text="old", new_text="new"), say("Edited."))
    terminal = tui(size=(80, 50)).enter("Change it.").see("Changed a.txt", "UNVERIFIED").lose("Working")
    terminal.enter("/diff").see("a.txt changed", "+new")
    terminal.enter("/undo").see("Went back to before turn 1", "❯ Change it.").lose("Edited.")
    assert project.read("a.txt") == b"old\n"
    terminal.press("ctrl+u").enter("/redo").see("The rewind is undone", "Edited.")
    assert project.read("a.txt") == b"new\n"
    terminal.enter("/rewind").see("1. Change it.").press("enter").see("+old", "Files only")
    terminal.press("down").press("enter").see("Went back", "Edited.")
    assert project.read("a.txt") == b"old\n"


def test_a_key_skips_the_check_and_a_failure_is_marked(project, tui):
    project.model.play(shell("touch a.c"), say("One."), shell("touch broken"), say("Two."))
    check = "echo running$((1 + 1)) && sleep 60"
    terminal = tui("--verify", check, "--max-iterations", "0", size=(100, 40)).enter("Go.").see("running2")
    terminal.press("ctrl+s").see("UNVERIFIED", "it was skipped").lose("Working")
    terminal.enter("/verify test ! -e broken").see("for this session")
    terminal.enter("Again.").see("FAILED")
    assert len(project.model.requests) == 4
