"""How much of a terminal's row a text takes, and where it may be cut."""

import re
from collections.abc import Iterable

# Each of these is one cell and one grapheme. Most text has no others, and then needs no tables.
_NARROW = re.compile(
    r"[\x01\x02 -~\xa0-\xac\xae-\u02ff\u2010-\u2027\u2190-\u21ff\u2500-\u25fc\u2713\u2717\u273b\u276f\u2800-\u28ff]*+"
)


def is_narrow(text: str) -> bool:
    return text.isascii() or _NARROW.fullmatch(text) is not None


def graphemes(text: str) -> Iterable[str]:
    if is_narrow(text):
        return text
    from wcwidth import iter_graphemes

    return iter_graphemes(text)


def width(text: str) -> int:
    if is_narrow(text):
        return len(text)
    from wcwidth import width as measured

    return measured(text.replace("\x01", " ").replace("\x02", " "), control_codes="ignore")


def fit(text: str, cells: int) -> int:
    """How many characters fit, without splitting a grapheme."""
    if is_narrow(text[: cells + 1]):
        return max(0, min(len(text), cells))
    length = 0
    for grapheme in graphemes(text[: cells * 12 + 32]):
        cells -= width(grapheme)
        if cells < 0:
            break
        length += len(grapheme)
    return length


def shorten(text: str, cells: int) -> str:
    return text if fit(text, cells) == len(text) else text[: fit(text, cells - 1)] + "…" * (cells > 0)


def rows(text: str, cells: int, words: bool = True) -> list[tuple[int, int]]:
    """The start and end of each row. The space at which a row breaks stays at its end, and may hang over."""
    found, start, cells = [], 0, max(1, cells)
    for line in text.split("\n"):
        end = start + len(line)
        while True:
            ahead = text[start : min(end, start + cells * 12 + 32)]
            length = fit(ahead, cells) or len(next(iter(graphemes(ahead)), ""))
            if start + length >= end:
                break
            if words and (space := ahead.rfind(" ", 0, length + 1)) > 0 and is_narrow(ahead[space:length]):
                length = space + 1
                if start + length >= end:
                    break
            found.append((start, start + length))
            start += length
        found.append((start, end))
        start = end + 1
    return found
