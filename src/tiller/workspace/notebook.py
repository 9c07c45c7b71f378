"""Jupyter notebooks as text. An edit of that text rewrites only the cells that it changes."""

import json
import os
import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tiller.protocol.errors import ToolError
from tiller.protocol.text import clip, inert
from tiller.workspace import matching
from tiller.workspace.text import with_plain_newlines

HINT = "[A notebook. edit_file changes this text; a line `# %% cell new: code` (or markdown) starts a new cell.]"
_MARKER = re.compile(r"^# %% cell (\d+|new): (code|markdown|raw)$", re.MULTILINE)
_FIRST_SIGN, _SIGN = 0x100000, "[\U00100000-\U0010fffd]"
_OUTPUT = re.compile(r"\n# %% output\n.*?\n# %% end of output$", re.DOTALL | re.MULTILINE)
MAX_OUTPUT_CHARS = 2000


class _Document(Struct):
    cells: list[Raw]
    nbformat_minor: int = 0


class _Cell(Struct):
    cell_type: str
    source: Raw
    outputs: list[dict[str, Any]] = []


def _joined(value: Any) -> str:
    return "".join(map(str, value)) if isinstance(value, list) else str(value)


class Notebook:
    def __init__(self, text: str) -> None:
        self._text = text
        self._document = msgspec.json.decode(text, type=_Document)
        self._raw = [bytes(raw).decode() for raw in self._document.cells]
        self._cells = [msgspec.json.decode(raw, type=_Cell) for raw in self._raw]
        self._sources = [_joined(msgspec.json.decode(cell.source)) for cell in self._cells]

    @classmethod
    def parse(cls, text: str) -> "Notebook | None":
        """None if the text is no notebook with cells; it is then read and edited as plain text."""
        try:
            notebook = cls(text)
        except (ValueError, RecursionError):
            return None
        return notebook if notebook._cells else None

    def shown(self, with_outputs: bool = True) -> str:
        blocks = []
        for number, (cell, source) in enumerate(zip(self._cells, self._sources, strict=True), 1):
            blocks.append(f"# %% cell {number}: {cell.cell_type}\n{source}")
            if with_outputs and cell.outputs:
                output = clip("".join(map(_output_text, cell.outputs)).rstrip(), MAX_OUTPUT_CHARS)
                blocks.append(f"# %% output\n{output}\n# %% end of output")
        return "\n".join(blocks) + "\n"

    def edited(self, old: str, new: str, replace_all: bool) -> tuple[str, int, str]:
        """As `matching.replace`, with the notebook's JSON as the result."""
        # While matching, each marker is one private character, which no edit of a cell's text can touch.
        markers: dict[tuple[str, str], str] = {}

        def sign(number: str, kind: str) -> str:
            return markers.setdefault((number, kind), chr(_FIRST_SIGN + len(markers)))

        def signed(text: str) -> str:
            return _MARKER.sub(lambda found: sign(found[1], found[2]), _OUTPUT.sub("", with_plain_newlines(text)))

        if any(_MARKER.search(source) or re.search(_SIGN, source) for source in self._sources):
            raise ToolError("A cell holds a line like those that mark cells. Edit this notebook with a script.")
        cells = [f"{sign(str(n), cell.cell_type)}\n{self._sources[n - 1]}\n" for n, cell in enumerate(self._cells, 1)]
        try:
            text, count, overlooked = matching.replace("".join(cells), signed(old), signed(new), replace_all)
        except ToolError as error:
            raise ToolError(re.sub(_SIGN, "# %% cell", str(error))) from None
        before, *fields = re.split(rf"(?:\r?\n)?({_SIGN})(?:\r?\n(?!{_SIGN}))?", text)
        if before.strip() or not fields:
            raise ToolError("That would leave text before the first cell. Keep its `# %% cell` line.")
        numbers, kinds = zip(*(list(markers)[ord(found) - _FIRST_SIGN] for found in fields[::2]), strict=True)
        sources = [*fields[1:-1:2], fields[-1].removesuffix("\n")]
        kept = [int(number) for number in numbers if number != "new"]
        if len(set(kept)) < len(kept) or not all(1 <= number <= len(self._cells) for number in kept):
            raise ToolError("Each cell number can stand once. Start a new cell with `# %% cell new: code`.")
        cells = list(map(self._cell, numbers, kinds, sources))
        start = self._text.index(self._raw[0])
        ends = [start]
        for raw in self._raw:
            ends.append(self._text.index(raw, ends[-1]) + len(raw))
        gaps = [self._text[ends[n] : ends[n + 1] - len(self._raw[n])] for n in range(len(self._raw))]
        gaps += ["," + self._lead()] * len(cells)
        body = "".join(gap + cell for gap, cell in zip(gaps, cells, strict=False))
        return self._text[:start] + body + self._text[ends[-1] :], count, overlooked

    def _lead(self) -> str:
        """The space in front of a cell."""
        head = self._text[: self._text.index(self._raw[0])]
        return head[len(head.rstrip()) :]

    def _cell(self, number: str, kind: str, source: str) -> str:
        lines = re.findall(r"[^\n]*\n|[^\n]+", source)
        if number == "new":
            cell: dict[str, Any] = {"cell_type": kind, "metadata": {}, "source": lines}
            cell |= {"execution_count": None, "outputs": []} if kind == "code" else {}
            cell |= {"id": os.urandom(4).hex()} if self._document.nbformat_minor >= 5 else {}
            return json.dumps(cell, ensure_ascii=False, indent=1, sort_keys=True).replace("\n", self._lead())
        index = int(number) - 1
        raw, before = self._raw[index], bytes(self._cells[index].source).decode()
        if kind != self._cells[index].cell_type:
            raise ToolError(f"To change the kind of cell {number}, write its line as `# %% cell new: {kind}`.")
        if source == self._sources[index]:
            return raw
        if before.startswith("["):
            inner = before[1:-1]
            lead, trail = inner[: len(inner) - len(inner.lstrip())], inner[len(inner.rstrip()) :]
            after = f"[{lead}{f',{lead}'.join(json.dumps(line, ensure_ascii=False) for line in lines)}{trail}]"
        else:
            after = json.dumps(source, ensure_ascii=False)
        # Metadata may hold an equal "source" of its own, so try each place.
        for found in re.finditer(r'"source"\s*:\s*(' + re.escape(before) + ")", raw):
            candidate = raw[: found.start(1)] + after + raw[found.end(1) :]
            if bytes(msgspec.json.decode(candidate, type=_Cell).source) == after.encode():
                return candidate
        raise ToolError(f"The source of cell {number} is stored in an unusual way. Edit it with a script.")


def _output_text(output: dict[str, Any]) -> str:
    data = output.get("data") or {}
    if "ename" in output:
        return f"{output['ename']}: {inert(str(output.get('evalue')))}\n"
    text = inert(_joined(output.get("text") or data.get("text/plain") or ""))
    others = [f"[{kind}]\n" for kind in data if kind.startswith("image/")]
    return text.removesuffix("\n") + "\n" + "".join(others)
