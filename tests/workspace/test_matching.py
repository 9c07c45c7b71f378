import subprocess

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tiller import ToolError
from tiller.workspace import diff
from tiller.workspace.matching import replace
from tiller.workspace.paging import page_of


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("a\r\nb\r\nc\r\n", "a\nb", "a\nX", "a\r\nX\r\nc\r\n"),
        ("a\r\nb\r\n", "a\r\nb", "a\r\nX", "a\r\nX\r\n"),
        ("a\r\nb\r\n", "b", "b\nc", "a\r\nb\r\nc\r\n"),
        ("a\r\nb\r\n", "\nb", "\nX", "a\r\nX\r\n"),
        ("a\rb\rc", "a\nb", "a\nX\nY", "a\rX\rY\rc"),
        ("a\nb\r\nc\nd\r\n", "a\nb\nc\nd", "a\nb\nX\nd", "a\nb\r\nX\nd\r\n"),
        ("a  \nb\t\nc\n", "a\nb\nc", "a\nb\nX", "a  \nb\t\nX\n"),
        ("a\nb\n", "a  \nb ", "a\nX", "a\nX\n"),
        ("a\n  \nb\n", "a\n\nb", "a\n\nX", "a\n  \nX\n"),
        ("\tfoo()\n", "    foo()", "    bar()", "\tbar()\n"),
        ("\tfoo()\n", "    foo()\n", "    if x:\n        foo()\n", "\tif x:\n\t\tfoo()\n"),
        ("\tfoo()\n", "  foo()", "  if x:\n    foo()", "\tif x:\n\t\tfoo()\n"),
        ("\t\tfoo()\n", "        foo()", "        foo()\n    bar()", "\t\tfoo()\n\tbar()\n"),
        ("    foo()\n", "\tfoo()", "\tif x:\n\t\tfoo()", "    if x:\n        foo()\n"),
        (
            "    if a:\n        b\n",
            "if a:\n    b",
            "if a:\n    b\nelse:\n    c",
            "    if a:\n        b\n    else:\n        c\n",
        ),
        ("if a:\n    b\n", "if a:\n  b", "if a:\n  if c:\n    b", "if a:\n    if c:\n        b\n"),
        (
            "\tif a:\n\t\tb\n",
            "if a:\n        b",
            "if a:\n        b\n    else:\n        c",
            "\tif a:\n\t\tb\n\telse:\n\t\tc\n",
        ),
        ("x = f(a,\n\tb)\n", "f(a,\n    b)", "g(a,\n    c)", "x = g(a,\n\tc)\n"),
        ('say "hi"\n', 'say "hi"', "say “hi”", "say “hi”\n"),
        ("say “hi” — now\n", 'say "hi" - now', 'say "bye" ‘x’', 'say "bye" ‘x’\n'),
        ("“a”\nb\n", '"a"\nb', '"a"\nc', "“a”\nc\n"),
        ("x = 1\n x = 1 \n", " x = 1 ", "y", "x = 1\ny\n"),
        ("keep\ndrop\nkeep too\n", "drop\n", "", "keep\nkeep too\n"),
        ("a\n", "a", r"\1 $& \g<0>", "\\1 $& \\g<0>\n"),
    ],
)
def test_edits(text, old, new, expected):
    assert replace(text, old, new)[0] == expected


@pytest.mark.parametrize(("text", "old"), [("x\nx\n", "x"), ("aaa", "aa"), ("\tx\n\t\tx\n", "  x")])
def test_a_passage_must_match_once(text, old):
    with pytest.raises(ToolError, match="matches 2 places"):
        replace(text, old, "y")


def test_replace_all_gives_each_place_its_own_indentation():
    assert replace("\tx\n\t\tx\n", "  x", "  y", replace_all=True)[:2] == ("\ty\n\t\ty\n", 2)


def test_a_miss_shows_the_nearest_lines():
    text = "".join(f"filler_{n} = {n}\n" for n in range(200)) + "def total(items):\n    return sum(items)\n"
    with pytest.raises(ToolError, match=r"(?s)lines are 199-.*return sum\(items\)"):
        replace(text, "def total(things):\n    return sum(things)", "")


LINES = st.lists(st.text('ab \t“"', max_size=5), max_size=6)
ENDINGS = st.sampled_from(["\n", "\r\n"])


@given(LINES, LINES, LINES, LINES, ENDINGS)
def test_an_exact_edit_changes_its_passage_alone(before, old, new, after, ending):
    old, new = ["<", *old, ">"], ["(", *new, ")"]
    text = ending.join([*before, *old, *after])
    assert replace(text, "\n".join(old), "\n".join(new))[0] == ending.join([*before, *new, *after])


@given(LINES, LINES, LINES, ENDINGS)
def test_any_edit_either_is_refused_or_keeps_the_surroundings(lines, old, new, ending):
    assume("".join(old).strip())
    text = ending.join(["<", *lines, ">"])
    try:
        edited = replace(text, "\n".join(old), "\n".join(new))[0]
    except ToolError:
        return
    assert edited.startswith("<") and edited.endswith(">") and "\n" not in edited.replace(ending, "")


@given(*[st.lists(st.sampled_from("abcdefgh"), min_size=1, max_size=30)] * 2)
def test_git_can_apply_our_diffs(tmp_path, old, new):
    assume(old != new)
    before, after = "\n".join(old) + "\n", "\n".join(new) + "\n"
    (tmp_path / "f").write_text(before)
    patch = f"--- a/f\n+++ b/f\n{diff.unified(before, after)}\n"
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text() == after


@given(st.text("ab\n", min_size=1), st.integers(1, 5), st.integers(1, 7))
def test_pages_add_up_to_the_text(text, lines, size):
    chunks, first, shown = [text[n : n + size] for n in range(0, len(text), size)], 1, ""
    while True:
        page = page_of(chunks, first, lines, 1)
        shown, first = shown + page.text, page.last + 1
        if page.ended:
            break
    assert (shown, page.last) == (text, len(text.splitlines()))
    assert page_of(chunks, page.last + 3, lines, 1).last == page.last
