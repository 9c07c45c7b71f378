"""A reply as it streams. It is cut into small blocks, so that new text lays out only the last of them again."""

import re

from tiller.front.tui.blocks import MARGIN, Block
from tiller.front.tui.code import code_rows
from tiller.front.tui.lines import Line
from tiller.front.tui.markdown import markdown_rows

SOFT_LINES, HARD_LINES = 30, 120
_FENCE = re.compile(r"(`{3,}(?!.*`)|~{3,})\s*([\w+#.-]*)")


class _Text(Block):
    def __init__(self) -> None:
        self.whole: list[str] = []
        self.partial = ""

    @property
    def all(self) -> list[str]:
        return [*self.whole, self.partial] if self.partial else self.whole


class Paragraphs(_Text):
    def source(self) -> str:
        return "\n".join(self.all).strip()

    def render(self, width: int, full: bool) -> list[Line]:
        text = "\n".join(self.all)
        return markdown_rows(text, width - 1, [MARGIN]) if text.strip() else []


class Code(_Text):
    def __init__(self, language: str, pieces: "list[Code]") -> None:
        super().__init__()
        self.language, self.pieces, self.spaced = language, pieces, not pieces
        pieces.append(self)

    def source(self) -> str:
        return "\n".join(line for piece in self.pieces for line in piece.all)

    def render(self, width: int, full: bool) -> list[Line]:
        return code_rows(self.all, self.language, width, [MARGIN]) if self.all else []


class Stream:
    def __init__(self, blocks: list[Block]) -> None:
        self._blocks = blocks
        self._current: _Text | None = None
        self._fence = ""
        self._partial = ""

    def feed(self, text: str) -> None:
        *lines, self._partial = (self._partial + text).split("\n")
        if self._current:
            self._current.partial = ""
            self._current.changed()
        for line in lines:
            self._take(line.removesuffix("\r"))
        if self._partial.strip("`~ "):  # until then it may yet be a fence
            self._block_for(self._partial).partial = "" if _FENCE.match(self._partial) else self._partial

    def finish(self) -> None:
        if self._partial:
            self.feed("\n")

    def _take(self, line: str) -> None:
        if self._fence and line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0]):
            self._fence, self._current = "", None
        elif not self._fence and line.startswith(("`", "~")) and (fence := _FENCE.match(line)):
            self._fence = fence[1]
            self._open(Code(fence[2], []))
        else:
            self._block_for(line).whole.append(line)

    def _block_for(self, line: str) -> _Text:
        block = self._current
        if block is None:
            return self._open(Paragraphs())
        at_margin, count = bool(line[:1].strip()), len(block.whole)
        after_blank = count > 0 and not block.whole[-1].strip()
        if isinstance(block, Code):
            if count >= HARD_LINES or (count >= SOFT_LINES and after_blank and at_margin):
                return self._open(Code(block.language, block.pieces))
        elif at_margin and (after_blank or (count >= SOFT_LINES and "|" not in line)):
            block = self._open(Paragraphs())
            block.spaced = after_blank
        return block

    def _open(self, block: _Text) -> _Text:
        self._blocks.append(block)
        self._current = block
        return block
