"""One page of a text of any size, in bounded memory."""

from collections.abc import Iterable

from msgspec import Struct

MAX_LINES = 2000
MAX_CHARS = 40_000


class Page(Struct):
    text: str
    first: int
    last: int  # the last line that is shown to its end
    ended: bool  # nothing follows
    column: int = 0  # if the page stops inside a line, where that line goes on


def page_of(chunks: Iterable[str], first: int, lines: int, column: int) -> Page:
    """Up to `lines` lines from line `first`, beginning at its character `column`. Both count from 1."""
    skip_lines, skip_chars, text, ends_line = first - 1, column - 1, "", True
    for chunk in chunks:
        if skip_lines:
            ends_line = chunk.endswith("\n")
            if (count := chunk.count("\n")) < skip_lines:
                skip_lines -= count
                continue
            chunk, skip_lines = chunk.split("\n", skip_lines)[-1], 0
        if skip_chars:
            line_end = chunk.find("\n", 0, skip_chars)
            chunk, skip_chars = (
                (chunk[line_end:], 0) if line_end >= 0 else (chunk[skip_chars:], skip_chars - len(chunk))
            )
            skip_chars = max(0, skip_chars)
        text += chunk[: MAX_CHARS + 1]
        if len(text) > MAX_CHARS:
            break
    if not text:
        return Page("", first, first - 1 - skip_lines + (not ends_line and skip_lines > 0), True)
    *whole, rest = text[:MAX_CHARS].split("\n", min(lines, MAX_LINES))
    if len(text) <= MAX_CHARS and (not rest or len(whole) < min(lines, MAX_LINES)):
        return Page(text, first, first + len(whole) - (not rest), True)
    if not whole:
        return Page(rest, first, first - 1, False, column + len(rest))
    return Page("\n".join(whole) + "\n", first, first + len(whole) - 1, False)
