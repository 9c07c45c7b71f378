"""The part of the transcript that is on the screen. Its cost depends on the screen's size alone."""

from collections.abc import Iterator
from itertools import islice

from tiller.front.tui.blocks import Block
from tiller.front.tui.lines import Line, between

Place = tuple[int, int]  # a block, and a row of it
Point = tuple[int, int, int]  # and a column
MAX_LAID_OUT = 2000


class Viewport:
    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.top: Place | None = None  # None follows the newest row; anything else holds still
        self.expanded = False
        self.selection: tuple[Point, Point] | None = None
        self._width, self._height = 80, 24
        self._shown: list[tuple[Place, Line]] = []
        self._laid_out: dict[Block, None] = {}

    def render(self, width: int, height: int) -> list[tuple[Line, tuple[int, int] | None]]:
        """Each row, with its selected columns."""
        if width != self._width:
            self.selection = None
        self._width, self._height = width, height
        if self.top and self.top[0] >= len(self.blocks):
            self.top = self.selection = None
        if self.top is None:
            self._shown = list(islice(self._backward((len(self.blocks), 0)), height))[::-1]
        else:
            self._shown = list(islice(self._forward(self.top), height))
        return [(line, self._selected(place)) for place, line in self._shown]

    def scroll(self, rows: int) -> None:
        if not self._shown:
            self.top = None
            return
        top = self.top or self._shown[0][0]
        walk = islice(self._backward(top), -rows) if rows < 0 else islice(self._forward(top), rows + 1)
        self.top = [top, *(place for place, _ in walk)][-1]
        self.settle()

    def hold(self) -> None:
        self.top = self.top or (self._shown[0][0] if self._shown else None)

    def settle(self) -> None:
        """Follow again, if the end is in sight."""
        if self.top and len(list(islice(self._forward(self.top), self._height + 1))) <= self._height:
            self.top = None

    def toggle_all(self) -> None:
        self.expanded, self.selection = not self.expanded, None
        self.top = self.top and (self.top[0], 0)
        for block in self.blocks:
            block.flipped = False

    def toggle(self, block: Block) -> None:
        self.hold()
        block.flipped = not block.flipped
        if self.top and self.blocks[self.top[0]] is block:
            self.top = (self.top[0], 0)
        self.settle()

    def point_at(self, x: int, y: int) -> Point | None:
        """A position below the last row counts as that row's end."""
        if not self._shown:
            return None
        return (*self._shown[y][0], x) if 0 <= y < len(self._shown) else (*self._shown[-1][0], self._width)

    def block_at(self, y: int) -> Block | None:
        return self.blocks[self._shown[y][0][0]] if 0 <= y < len(self._shown) and self._shown[y][1].spans else None

    def path_at(self, x: int, y: int) -> str:
        spans = between(self._shown[y][1].spans, x, x + 1) if 0 <= y < len(self._shown) else []
        return spans[0].path if spans else ""

    def selected_text(self) -> str:
        """The source of the selection: no gutters, and no breaks where rows only wrapped."""
        if not self.selection:
            return ""
        start, end = sorted(self.selection)
        parts: list[str] = []
        for place, line in self._forward(start[:2]):
            if not (columns := self._selected(place)) or place > end[:2]:
                break
            parts += ["\n" * (bool(parts) and not line.wrapped), line.source(*columns)]
        return "".join(parts)

    def _selected(self, place: Place) -> tuple[int, int] | None:
        if self.selection:
            start, end = sorted(self.selection)
            if start[:2] <= place <= end[:2]:
                return start[2] if place == start[:2] else 0, end[2] + 1 if place == end[:2] else 10**6
        return None

    def _lines(self, index: int) -> list[Line]:
        block = self.blocks[index]
        self._laid_out[block] = None
        if len(self._laid_out) > MAX_LAID_OUT:  # so that a day's session does not keep every row
            oldest = next(iter(self._laid_out))
            del self._laid_out[oldest]
            oldest.changed()
        return block.lines(self._width, self.expanded)

    def _forward(self, start: Place) -> Iterator[tuple[Place, Line]]:
        for index in range(start[0], len(self.blocks)):
            lines = self._lines(index)
            first = max(0, min(start[1], len(lines) - 1)) if index == start[0] else 0
            yield from (((index, row), lines[row]) for row in range(first, len(lines)))

    def _backward(self, before: Place) -> Iterator[tuple[Place, Line]]:
        for index in range(min(before[0], len(self.blocks) - 1), -1, -1):
            lines = self._lines(index)
            end = min(before[1], len(lines)) if index == before[0] else len(lines)
            yield from (((index, row), lines[row]) for row in range(end - 1, -1, -1))
