"""Markdown as rows."""

import re
from functools import cache
from typing import TYPE_CHECKING

from tiller.front.tui import cells
from tiller.front.tui.code import code_rows
from tiller.front.tui.lines import BLANK, Line, Span, harmless, wrap

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_PARSED_CHARS = 50_000  # of one block; a longer one is shown as plain text
_EMPHASIS = {"strong": "bold", "em": "italic", "s": "strike", "link": "link underline"}
_PATH = re.compile(r"[\w./~@+-]*[\w-]\.\w{1,10}(:\d+){0,2}")


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def markdown_rows(text: str, width: int, gutter: list[Span]) -> list[Line]:
    if len(text) > MAX_PARSED_CHARS:
        return wrap([Span(text)], width, gutter)
    return _Renderer(width, gutter).render(parser().parse(text))


class _Renderer:
    def __init__(self, width: int, gutter: list[Span]) -> None:
        self._width = width
        self._gutter = list(gutter)
        self._bullets: dict[int, Span] = {}  # by position in the gutter, until an item's first row is out
        self._numbers: list[int | None] = []
        self._rows: list[Line] = []
        self._gap = False

    def render(self, tokens: "list[Token]") -> list[Line]:
        style = ""
        table: list[list[list[Span]]] | None = None
        alignments: list[str] = []
        for token in tokens:
            match token.type:
                case "inline" if table is not None:
                    table[-1].append(_inline(token, "bold" if len(table) == 1 else ""))
                case "inline":
                    self._add(_inline(token, style))
                case "heading_open":
                    style = "bold accent" if token.tag in ("h1", "h2") else "bold"
                case "heading_close" | "paragraph_close":
                    style, self._gap = "", not token.hidden
                case "fence" | "code_block":
                    self._open_row()
                    lines = token.content.removesuffix("\n").split("\n")
                    self._rows += code_rows(lines, (token.info.split() or [""])[0], self._width, self._gutter)
                    self._gap = True
                case "bullet_list_open" | "ordered_list_open":
                    self._numbers.append(int(token.attrs.get("start", 1)) if token.tag == "ol" else None)
                case "bullet_list_close" | "ordered_list_close":
                    self._numbers.pop()
                    self._gap |= not self._numbers
                case "list_item_open":
                    self._open_item()
                case "blockquote_open":
                    self._open_row()
                    self._gutter.append(Span("│ ", "muted"))
                case "list_item_close" | "blockquote_close":
                    if self._bullets:
                        self._add([])
                    self._gutter.pop()
                case "hr":
                    self._add([Span("─" * min(40, self._room), "faint")])
                    self._gap = True
                case "table_open":
                    table, alignments = [], []
                case "tr_open" if table is not None:
                    table.append([])
                case "th_open":
                    alignments.append(str(token.attrs.get("style", "")))
                case "table_close" if table is not None:
                    self._table(table, alignments)
                    table, self._gap = None, True
        return self._rows

    @property
    def _room(self) -> int:
        return max(1, self._width - Line(self._gutter).width)

    def _open_row(self) -> None:
        if self._gap:
            self._rows.append(BLANK)
        self._gap = False

    def _open_item(self) -> None:
        number = self._numbers[-1]
        bullet = f"{'•◦'[len(self._numbers) % 2 - 1]} " if number is None else f"{number}. "
        self._numbers[-1] = None if number is None else number + 1
        self._bullets[len(self._gutter)] = Span(bullet, "muted")
        self._gutter.append(Span(" " * len(bullet)))

    def _add(self, spans: list[Span]) -> None:
        self._open_row()
        first = [self._bullets.get(position, span) for position, span in enumerate(self._gutter)]
        rows = wrap(spans, self._width, first, tuple(self._gutter))
        rows[0].gutter = min(self._bullets, default=len(first))  # a bullet is part of what is copied
        self._rows += rows
        self._bullets = {}

    def _table(self, table: list[list[list[Span]]], alignments: list[str]) -> None:
        widths = [max(1, *(Line(row[column]).width for row in table)) for column in range(len(alignments))]
        room = self._room - 3 * (len(widths) - 1)
        if room < 4 * len(widths):  # too narrow for columns: a list of labelled values
            for cells_of_row in table[1:]:
                for label, cell in zip(table[0], cells_of_row, strict=True):
                    self._add([*label, Span(": "), *cell])
                self._gap = True
            return
        cap = max(widths)
        while sum(min(width, cap) for width in widths) > room:
            cap = min(cap - 1, room)
        widths = [min(width, cap) for width in widths]
        self._open_row()
        for number, cells_of_row in enumerate(table):
            wrapped = [wrap(cell, width) for cell, width in zip(cells_of_row, widths, strict=True)]
            for y in range(max(map(len, wrapped))):
                spans = list(self._gutter)
                for lines, width, alignment in zip(wrapped, widths, alignments, strict=True):
                    spans += [*_aligned(lines[y] if y < len(lines) else BLANK, width, alignment), Span(" │ ", "faint")]
                self._rows.append(Line(spans[:-1], len(self._gutter)))
            if number == 0:
                rule = Span("─┼─".join("─" * width for width in widths), "faint")
                self._rows.append(Line([*self._gutter, rule], len(self._gutter)))


def _aligned(line: Line, width: int, alignment: str) -> list[Span]:
    spans = list(line.spans)
    if spans:
        spans[-1] = spans[-1]._replace(text=spans[-1].text.rstrip(" "))
    spare = width - sum(cells.width(span.text) for span in spans)
    before = spare if alignment.endswith("right") else spare // 2 if alignment.endswith("center") else 0
    return [Span(" " * before), *spans, Span(" " * (spare - before))]


def _inline(token: "Token", style: str) -> list[Span]:
    spans, styles, address = list[Span](), [style], ""
    for child in token.children or ():
        kind, _, side = child.type.rpartition("_")
        if side == "open":
            styles.append(_EMPHASIS.get(kind, ""))
            address = str(child.attrs.get("href", address))
        elif side == "close":
            styles.pop()
            if kind == "link":  # the address is always shown, so that a link's text cannot mislead
                spans += [] if spans and spans[-1].text == address else [Span(f" ({address})", "muted", _path(address))]
                address = ""
        elif child.type == "code_inline":
            spans.append(Span(child.content, " ".join([*styles, "link"]), _path(child.content)))
        elif child.type.endswith("break"):
            spans.append(Span("\n"))
        elif child.content:
            text = f"[image: {child.content}]" if child.type == "image" else child.content
            spans.append(Span(text, " ".join(styles).strip(), _path(address)))
    return [span._replace(text=harmless(span.text).replace("\x02", "").replace("\x01", " ")) for span in spans]


def _path(text: str) -> str:
    return text if len(text) < 300 and _PATH.fullmatch(text) else ""
