"""Draws the README's picture from the last frame of a recorded run.

scripts/demo                 records a run against a scripted model, and draws it
scripts/demo FRAMES.jsonl    draws what `tiller --log-level debug` recorded
"""

import itertools
import json
import os
import sys
import tempfile
from html import escape
from pathlib import Path

import pyte

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.model import ScriptedModel, call, say, together  # noqa: E402
from support.terminal import Terminal  # noqa: E402

CELL, ROW, PAD = 8.4, 18, 16
CART = '''def total(items, discount=0):
    """The price of a cart, in cents."""
    subtotal = sum(item.price for item in items)
    return subtotal - subtotal * discount // 100
'''
TEST = """import unittest
from types import SimpleNamespace as Item

from cart import total


class Cart(unittest.TestCase):
    def test_quantity(self):
        self.assertEqual(total([Item(price=250, quantity=2)]), 500)
"""
ANSWER = """`total()` ignored each item's **quantity**. It is fixed in `cart.py:3`.

| Cart | Before | Now |
|---|--:|--:|
| 2 × 250 | 250 | 500 |
"""


def record(folder):
    os.environ.update(HOME=str(folder), TILLER_HOME=str(folder / ".tiller"), COLORTERM="truecolor")
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # Tiller's own plugins would print warnings
    (shop := folder / "shop").mkdir()
    (shop / "cart.py").write_text(CART)
    (shop / "test_cart.py").write_text(TEST)
    looking = together(call("search_content", pattern="total"), call("read_file", path="cart.py"))
    looking.thinking = "The total looks too low, so I will start with how it is summed."
    model = ScriptedModel()
    edit = call("edit_file", path="cart.py", old_text="item.price", new_text="item.price * item.quantity")
    model.play(looking, edit, say(ANSWER))
    flags = ["--base-url", model.url, "--model", "scripted", "--session", "demo", "--log-level", "debug"]
    terminal = Terminal(flags, shop, size=(100, 38))
    terminal.see("context").enter("The cart's total is wrong. Find out why, and fix it.").see("Changed")
    terminal.lose("Working").press("ctrl+d").wait()
    return folder / ".tiller/sessions/demo/frames.jsonl"


def replay(frames):
    screen = pyte.Screen(80, 24)
    stream = pyte.Stream(screen)
    for frame in map(json.loads, frames.read_text().splitlines()):
        screen.resize(*frame["size"][::-1])
        stream.feed(frame["data"])
    return screen


def picture(screen, ink="#e6edf3", paper="#0d1117"):
    width, height = screen.columns * CELL + 2 * PAD, screen.lines * ROW + 2 * PAD
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{height}" xml:space="preserve" '
        'font-family="Menlo, \'DejaVu Sans Mono\', Consolas, monospace" font-size="13.95">',
        f'<rect width="100%" height="100%" rx="8" fill="{paper}"/>',
    ]
    for y in range(screen.lines):
        row, top = screen.buffer[y], PAD + y * ROW
        # Only ASCII is sure to fill whole cells in every font, so anything else is placed by itself.
        runs = itertools.groupby(range(screen.columns), lambda x: (row[x][1:], " " <= row[x].data <= "~" or -x - 1))  # noqa: B023
        for _, (first, *others) in runs:
            cell, left, text = row[first], PAD + first * CELL, "".join(row[x].data for x in (first, *others))
            colours = [default if c == "default" else f"#{c}" for c, default in ((cell.fg, ink), (cell.bg, paper))]
            front, back = colours[::-1] if cell.reverse else colours
            box = {"█": (0, ROW), "▀": (0, ROW / 2), "▄": (ROW / 2, ROW / 2), "─": (ROW / 2, 1)}.get(text)
            for fill, (down, tall) in [(back, (0, ROW))] * (back != paper) + [(front, box)] * bool(box):
                size = f'width="{(len(others) + 1) * CELL + 0.3:g}" height="{tall:g}"'
                parts.append(f'<rect x="{left:g}" y="{top + down:g}" {size} fill="{fill}"/>')
            if text.strip() and not box:
                style = ' font-weight="bold"' * cell.bold + ' font-style="italic"' * cell.italics
                parts.append(
                    f'<text x="{left:g}" y="{top + 13.5:g}" fill="{front}"{style}>{escape(text.rstrip())}</text>'
                )
    return "".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        frames = Path(sys.argv[1]) if sys.argv[1:] else record(Path(scratch).resolve())
        (ROOT / "docs/demo.svg").write_text(picture(replay(frames)))
