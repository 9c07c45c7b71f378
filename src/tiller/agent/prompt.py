"""The system prompt. It is fixed for a session, so that caches hold; what changes later is sent as news."""

import os
import time
from pathlib import Path

from tiller.journal.conversation import facts_text
from tiller.journal.entries import Briefed
from tiller.protocol.text import clip, well_formed
from tiller.protocol.values import Approval
from tiller.settings.home import home
from tiller.workspace import git
from tiller.workspace.text import encoding_of, with_plain_newlines
from tiller.workspace.workspace import Workspace

MAX_INSTRUCTION_CHARS = 100_000
_RULES = Path(__file__).with_name("system.md").read_text("utf-8")
_NAMES = ("agents.md", "claude.md")
_MODES = {
    "auto": "work in the project runs without asking",
    "plan": "plan mode: explore read-only, change nothing, and answer with a numbered plan for the user to approve",
    "ask": "the user must approve writes and commands",
    "deny": "read-only; writes are refused",
}
_GONE = "(no longer applies)"


def system_prompt(root: Path, facts: dict[str, str]) -> str:
    return f"{_RULES}\nWorking directory (give paths relative to it): {well_formed(str(root))}\n{facts_text(facts)}"


def briefing(workspace: Workspace, approval: Approval, known: dict[str, str]) -> Briefed | None:
    """The facts that the model does not know yet."""
    root, system = workspace.root, os.uname()
    repository = git.repository_of(root)
    facts = {
        "Platform": f"{system.sysname} {system.machine}",
        "Date": time.strftime("%Y-%m-%d"),
        "Git": _branch(repository) if repository else "not a repository",
        "Approval": _MODES[approval],
    }
    if workspace.shell.choice != "off":
        facts["Sandbox"] = "writes only in the project and $TMPDIR (deleted at exit); a connection elsewhere asks"
    folders = [folder for folder in (root, *root.parents) if folder.is_relative_to(repository or root)]
    for folder in dict.fromkeys([home(), *reversed(folders), root / ".tiller"]):
        if found := _instructions(folder):
            name = f"the user's {found[0].name}" if folder == home() else os.path.relpath(found[0], root)
            facts[f"Instructions from {name}"] = workspace.secrets.mask(found[1])
    news = {name: value for name, value in (dict.fromkeys(known, _GONE) | facts).items() if known.get(name) != value}
    return Briefed(news) if news else None


def _branch(repository: Path) -> str:
    return f"on branch {branch}" if (branch := git.head(repository)[0]) else "detached HEAD"


def _instructions(folder: Path) -> tuple[Path, str] | None:
    try:
        names = {name.lower(): name for name in os.listdir(folder)}
        for path in (folder / names[name] for name in _NAMES if name in names):
            # A cloned repository must not be able to put the user's other files into a request.
            if path.is_file() and (folder == home() or path.resolve().suffix.lower() == ".md"):
                with path.open("rb") as file:
                    data = file.read(MAX_INSTRUCTION_CHARS * 10)
                encoding = encoding_of(data)
                text = data[len(encoding.bom) :].decode(encoding.name, "replace").strip() if encoding else ""
                if text:
                    return path, clip(with_plain_newlines(text), MAX_INSTRUCTION_CHARS) + "\n"
    except OSError:
        pass
    return None
