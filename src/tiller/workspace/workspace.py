"""The folder that a session works in."""

import os
from collections import OrderedDict
from collections.abc import Collection
from pathlib import Path

from tiller.protocol.errors import ToolError
from tiller.protocol.text import well_formed
from tiller.settings.home import home
from tiller.workspace import files, search
from tiller.workspace.changes import Changes
from tiller.workspace.output import SpillFolder
from tiller.workspace.shell import Shell

MAX_REMEMBERED_CHARS = 4 << 20


class Workspace:
    def __init__(self, root: Path, spill: Path, hidden_variables: Collection[str]) -> None:
        self.root = root
        self.spill = SpillFolder(spill)
        self.shell = Shell(root, hidden_variables)
        self.changes = Changes(root, home().resolve())
        self._prefix = os.path.join(root, "")
        self._shown: OrderedDict[str, str] = OrderedDict()
        self._shown_chars = 0

    def resolve(self, path: str) -> Path:
        """The real file behind a path, so that a write through a link changes the link's target."""
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.")
        return Path(os.path.realpath(os.path.join(self.root, os.path.expanduser(path))))

    def relative(self, path: Path) -> str:
        """Relative to the workspace, where it lies inside."""
        return "." if path == self.root else well_formed(str(path).removeprefix(self._prefix))

    def write(self, path: Path, data: bytes, before: bytes | None) -> None:
        self.changes.before_write(path, before)
        files.replace_content(path, data, before)

    def remember(self, digest: str, text: str) -> None:
        """Keep recent texts that the model saw, to show it later what has changed since."""
        self._shown_chars += len(text) - len(self._shown.pop(digest, ""))
        self._shown[digest] = text
        while self._shown_chars > MAX_REMEMBERED_CHARS:
            self._shown_chars -= len(self._shown.popitem(last=False)[1])

    def recall(self, digest: str) -> str | None:
        return self._shown.get(digest)

    async def missing(self, path: Path) -> ToolError:
        """The error for a path that does not exist, with the nearest one that does."""
        from difflib import SequenceMatcher, get_close_matches

        if not self.root.is_dir():
            return ToolError(f"The working directory {self.root} no longer exists.")
        wanted = self.relative(path)
        candidates, _ = await search.files(self.root, ".", None, 20_000)
        folder = next(parent for parent in path.parents if parent.is_dir())
        if os.access(folder, os.R_OK):
            candidates += [self.relative(folder / name) for name in os.listdir(folder)[:2000]]
        by_name: dict[str, list[str]] = {}
        for candidate in candidates:
            by_name.setdefault(candidate.rpartition("/")[2].lower(), []).append(candidate)
        name = path.name.lower()
        names = [name] if name in by_name else get_close_matches(name, by_name, n=3, cutoff=0.7)
        near = [candidate for name in names for candidate in by_name[name][:200] if candidate != wanted]
        nearest = max(near, key=lambda candidate: SequenceMatcher(None, wanted, candidate).ratio(), default=None)
        return ToolError(f"{wanted} does not exist." + (f" Did you mean {nearest}?" if nearest else ""))
