"""Skills: folders with a SKILL.md, which the user calls by name."""

import re
from pathlib import Path

from msgspec import Struct

from tiller.settings.home import home

MAX_BYTES = 1 << 20


class Skill(Struct, frozen=True):
    name: str
    description: str
    path: Path
    body: str


def skills_for(root: Path) -> dict[str, Skill]:
    """A project's skill outranks the user's of the same name."""
    found = {}
    for folder in (home(), root / ".agents", root / ".claude", root / ".tiller"):
        for path in sorted(folder.glob("skills/*/SKILL.md")):
            if path.is_file() and path.resolve().suffix.lower() == ".md" and path.stat().st_size <= MAX_BYTES:
                skill = _parsed(path)
                found[skill.name] = skill
    return found


def _parsed(path: Path) -> Skill:
    text = path.read_text("utf-8-sig", "replace")
    front = re.match(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", text, re.DOTALL)
    # Not a YAML parser, which would refuse the common `description: use when: x`.
    fields = dict(
        re.findall(r"^(\w+):[ \t]*(?:[>|][+-]?)?(.*(?:\n[ \t]+.*)*)", front[1] if front else "", re.MULTILINE)
    )
    name, description = (" ".join(fields.get(key, "").split()).strip("\"'") for key in ("name", "description"))
    name = re.sub(r"[^\w-]+", "-", name or path.parent.name).lower()
    return Skill(name, description, path, text[front.end() if front else 0 :].strip())
