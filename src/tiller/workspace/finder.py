"""Completes a path from a few of its letters."""

import asyncio
import re
import time
from collections.abc import Iterator
from heapq import nsmallest
from itertools import islice
from pathlib import Path

from tiller.workspace import search

MAX_FILES = 300_000
MAX_CANDIDATES = 1000
FRESH_SECONDS = 5


class Finder:
    """All paths lie in one string, so that a query is a few scans in C and not a loop in Python."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._paths: dict[str, list[str]] = {}  # by their lower-case form
        self._text = ""
        self._indexed = 0.0
        self._indexing: asyncio.Task[None] | None = None

    async def find(self, query: str, limit: int) -> list[str]:
        """A stale index answers at once, and is renewed for the next key."""
        if not self._indexing or (self._indexing.done() and time.monotonic() - self._indexed > FRESH_SECONDS):
            self._indexing = asyncio.create_task(self._index())
        if not self._indexed:
            await asyncio.shield(self._indexing)
        query = query.lower().removeprefix("./")
        found = dict.fromkeys(islice(self._lines(re.escape(query) or r"\n"), MAX_CANDIDATES))
        if query and len(found) == MAX_CANDIDATES:  # a common word: make sure of the files that are named so
            found |= dict.fromkeys(islice(self._lines(rf"/{re.escape(query)}[^/\n]*+\n"), MAX_CANDIDATES))
        if query and len(found) < limit:
            scattered = "".join(rf"[^\n{letter}]*+{letter}" for letter in map(re.escape, query[1:]))
            found |= dict.fromkeys(islice(self._lines(re.escape(query[0]) + scattered), MAX_CANDIDATES))
        best = nsmallest(limit, found, key=lambda path: _rank(query, path))
        return [path for key in best for path in self._paths[key]][:limit]

    def _lines(self, pattern: str) -> Iterator[str]:
        text, find, end = self._text, re.compile(pattern).search, 0
        while (match := find(text, end)) and match.start() < len(text) - 1:
            start = text.rfind("\n", 0, match.start() + 1) + 1
            end = text.index("\n", start)
            yield text[start:end]

    async def _index(self) -> None:
        names, _ = await search.files(self._root, ".", None, MAX_FILES)
        self._paths, self._text = await asyncio.to_thread(_indexed, names)
        self._indexed = time.monotonic()


def _indexed(names: list[str]) -> tuple[dict[str, list[str]], str]:
    folders = set()
    for folder in {name.rpartition("/")[0] for name in names}:
        while folder:
            folders.add(folder + "/")
            folder = folder.rpartition("/")[0]
    paths: dict[str, list[str]] = {}
    for name in sorted([*sorted(folders), *names], key=lambda name: name.count("/", 0, -1)):  # shallow ones first
        if name.isprintable():
            paths.setdefault(name.lower(), []).append(name)
    return paths, "\n".join(["", *paths, ""])


def _rank(query: str, path: str) -> tuple[int, ...]:
    name = path[path.rfind("/", 0, -1) + 1 :]
    letters = iter(name)
    in_name = all(letter in letters for letter in query)
    hidden = path.startswith(".") and not query.startswith(".")
    depth = path.count("/", 0, -1)
    return (not name.startswith(query), query not in name, query not in path, not in_name, depth, hidden, len(path))
