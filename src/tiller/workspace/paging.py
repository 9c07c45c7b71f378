"""One page of a text of any size, in bounded memory."""

from collections.abc import Iterable

from msgspec import Struct

MAX_LINES = 2000
MAX_CHARS = 40_000


class Page(Struct):
    text: str
    start: int  # how many characters come before it
    first: int
    last: int  # the last line that is shown to its end
    ended: bool  # nothing follows
    column: int = 0  # if the page stops inside a line, where that line goes on


def page_of(chunks: Iterable[str], first: int, lines: int, column: int, size: int = MAX_CHARS) -> Page:
    """Up to `lines` lines from line `first`, beginning at its character `column`. Both count from 1."""
    skip_lines, skip_chars, start, text, ends_line = first - 1, column - 1, 0, "", True
    for whole_chunk in chunks:
        chunk = whole_chunk
        if skip_lines:
            ends_line, count = chunk.endswith("\n"), chunk.count("\n")
            chunk = "" if count < skip_lines else chunk.split("\n", skip_lines)[-1]
            skip_lines -= min(count, skip_lines)
        if skip_chars and chunk:
            line_end = chunk.find("\n", 0, skip_chars)
            skipped = line_end if line_end >= 0 else min(skip_chars, len(chunk))
            chunk, skip_chars = chunk[skipped:], 0 if line_end >= 0 else skip_chars - skipped
        start += len(whole_chunk) - len(chunk)
        text += chunk[: size + 1]
        if len(text) > size:
            break
    if not text:
        return Page("", start, first, first - 1 - skip_lines + (not ends_line and skip_lines > 0), True)
    *whole, rest = text[:size].split("\n", min(lines, MAX_LINES))
    if len(text) <= size and (not rest or len(whole) < min(lines, MAX_LINES)):
        return Page(text, start, first, first + len(whole) - (not rest), True)
    if not whole:
        return Page(rest, start, first, first - 1, False, column + len(rest))
    return Page("\n".join(whole) + "\n", start, first, first + len(whole) - 1, False)
