"""Which files a turn changed. It is learnt from the files, so `sed -i` counts as much as an edit tool."""

import asyncio
import os
from pathlib import Path

from tiller.protocol.errors import ToolError
from tiller.workspace import search
from tiller.workspace.text import digest

MAX_FILES = 200_000
Signature = tuple[int, int, int, int]


class Changes:
    def __init__(self, root: Path, ignored: Path) -> None:
        self._root = root
        self._ignored = ignored
        self._written: dict[Path, str | None] = {}  # the content's digest before a file tool first wrote it
        self._tree: dict[str, Signature] | None = None
        self._commands_ran = False

    def before_write(self, path: Path, content: bytes | None) -> None:
        self._written.setdefault(path, None if content is None else digest(content))

    async def before_command(self) -> None:
        """A command could change anything, so note how the tree stands before the turn's first."""
        if not self._commands_ran:
            self._tree = await self._scan()
            self._commands_ran = True

    async def take(self) -> tuple[list[Path], bool]:
        """The changes since the last call, and whether they are surely all."""
        written, before, commands_ran = self._written, self._tree, self._commands_ran
        self._written, self._tree, self._commands_ran = {}, None, False
        changed = {path for path, was in written.items() if _digest_of(path) != was}
        after = None if before is None else await self._scan()
        if before is not None and after is not None:
            changed |= {self._root / name for name, _ in before.items() ^ after.items()}
        return sorted(changed), after is not None or not commands_ran

    async def _scan(self) -> dict[str, Signature] | None:
        try:
            names, complete = await search.files(self._root, ".", None, MAX_FILES)
        except (ToolError, OSError):
            return None
        return await asyncio.to_thread(self._signatures, names) if complete else None

    def _signatures(self, names: list[str]) -> dict[str, Signature]:
        signatures, ignored = {}, f"{self._ignored}/"
        for name in names:
            path = f"{self._root}/{name}"
            if path.startswith(ignored) or "__pycache__/" in name:
                continue
            try:
                info = os.lstat(path)
            except OSError:
                continue
            signatures[name] = (info.st_mtime_ns, info.st_size, info.st_ino, info.st_mode)
        return signatures


def _digest_of(path: Path) -> str | None:
    try:
        return digest(path.read_bytes()) if path.is_file() else None
    except OSError:
        return None
