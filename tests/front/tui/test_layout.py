"""The parts that need no terminal."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiller import events
from tiller.front.tui import cells
from tiller.front.tui.blocks import Banner, Block
from tiller.front.tui.dialogs import panel_for
from tiller.front.tui.editor import Editor
from tiller.front.tui.keys import Key, KeyParser
from tiller.front.tui.lines import Span, wrap
from tiller.front.tui.prose import Stream
from tiller.front.tui.theme import Theme
from tiller.front.tui.transcript import Transcript
from tiller.front.tui.viewport import Viewport
from tiller.protocol.dialogs import Option, RangePicker
from tiller.protocol.text import inert

TEXT = st.lists(st.sampled_from(["a", "word", " ", "\n", "\t", "你", "👨‍👩‍👧", "e\u0301", "🇯🇵"])).map("".join)
MARKDOWN = st.lists(
    st.sampled_from(
        [
            "text ",
            "\n",
            "\n\n",
            "# ",
            "- ",
            "1. ",
            "  ",
            "> ",
            "**",
            "`",
            "```py\n",
            "```\n",
            "| a | b |\n|-|-|\n",
            "你",
            "\t",
        ]
    )
).map("".join)


@given(TEXT, st.integers(4, 20), st.booleans())
def test_wrapped_rows_fit_and_copy_back_to_their_source(text, width, words):
    lines = wrap([Span(text[:3], "bold"), Span(text[3:])], width, [Span("> ")], words=words)
    assert all(cells.width("".join(span.text for span in line.spans).rstrip(" ")) <= width + 2 for line in lines)
    assert all(cells.width(inert(Theme("dark").paint(line, width))) <= width for line in lines)
    assert "".join(("" if line.wrapped else "\n") + line.source() for line in lines)[1:] == text


@given(MARKDOWN, st.integers(1, 7), st.integers(1, 40))
def test_a_reply_looks_the_same_however_it_arrives(text, size, width):
    def drawn(pieces):
        stream = Stream(blocks := [])
        for piece in pieces:
            stream.feed(piece)
            for block in blocks:
                block.lines(width, False)
        stream.finish()
        return [Theme("dark").paint(line, width) for block in blocks for line in block.lines(width, False)]

    assert drawn(text[n : n + size] for n in range(0, len(text), size)) == drawn([text])


def test_a_frame_lays_out_only_what_is_on_the_screen():
    transcript = Transcript(Banner("full", "here"))
    for n in range(10_000):
        transcript.apply(events.Message(f"message {n}", "user"))
    transcript.apply(events.TextDelta("```py\n" + "x = 1\n" * 10_000))
    transcript.flush()
    viewport = Viewport(transcript.blocks)
    assert len(viewport.render(80, 24)) == 24
    viewport.top = (5000, 0)
    viewport.render(80, 24)
    laid_out = [block for block in transcript.blocks if block._laid_out is not Block._laid_out]
    assert sum(len(block.lines(80, False)) for block in laid_out) < 200


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("ctrl+w", "one |"),
        ("ctrl+a alt+f", "one| two-three"),
        ("alt+b ctrl+k", "one two-|"),
        ("alt+b alt+b ctrl+u", "|two-three"),
        ("ctrl+a alt+d ctrl+d", "|two-three"),
        ("alt+backspace alt+backspace ctrl+_", "one two-|"),
        ("left ctrl+t home ctrl+f ctrl+b ctrl+e", "one two-three|"),
        ("ctrl+b ctrl+b ctrl+t", "one two-ther|e"),
    ],
)
def test_readline_keys(keys, expected):
    editor = Editor("one two-three")
    for name in keys.split():
        assert editor.handle(Key(name))
    assert f"{editor.text[: editor.caret]}|{editor.text[editor.caret :]}" == expected


SEQUENCES = {
    "\x1b[A": "up",
    "\x1bOH": "home",
    "\x1b\x1b[B": "alt+down",
    "\x1b[1;5F": "ctrl+end",
    "\x1b[3~": "delete",
    "\x1b[13;2u": "shift+enter",
    "\x1b[27;2;13~": "shift+enter",
    "\x1b[99;5u": "ctrl+c",
    "\x1b[9;2u": "shift+tab",
    "\x1bb": "alt+b",
    "\x1b\x7f": "alt+backspace",
    "\x1b[<64;1;1M": "wheel-up",
    "\x1b]11;rgb:ffff/ffff/ffff\x1b\\": "background",
    "\x1b[200~a\x1b[Ab\x1b[201~": "paste",
    "\x03": "ctrl+c",
}


@given(st.lists(st.sampled_from(list(SEQUENCES))), st.integers(1, 5))
def test_keys_are_the_same_however_their_bytes_are_split(sequences, size):
    data, parser = "".join(sequences).encode(), KeyParser()
    keys = [key for n in range(0, len(data), size) for key in parser.feed(data[n : n + size])]
    assert [key.name for key in keys] == [SEQUENCES[sequence] for sequence in sequences]


@given(st.lists(st.binary(max_size=6) | st.sampled_from([b"\x1b", b"\x1b[", b"\x1b]", b"\x1b[<", b";", b"u", b"~"])))
def test_no_bytes_can_break_the_composer(chunks):
    parser, editor = KeyParser(), Editor()
    for key in [*(key for chunk in chunks for key in parser.feed(chunk)), *parser.flush()]:
        editor.handle(key)
    lines, (x, y) = editor.render(Span("> "), 20, 5)
    assert 0 <= x < 20 and 0 <= y < len(lines) and "\x1b" not in editor.text


def test_a_range_is_picked_in_either_direction():
    answers = []
    panel = panel_for(RangePicker("Range", [Option(name, name) for name in "abcd"]), answers.append)
    for name in ("down", "down", "enter", "up"):
        panel.handle(Key(name))
    assert [line.source() for line in panel.render(20, 10)[0][2:6]] == ["   a", " ❯ b", "   c", "   d"]
    panel.handle(Key("enter"))
    assert answers == [["b", "c"]]
