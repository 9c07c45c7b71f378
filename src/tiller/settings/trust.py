"""Which of a project's settings files the user has vouched for. A change to a file takes that back."""

import json
from hashlib import sha256
from pathlib import Path

from tiller.settings.home import home, write_private


def is_trusted(path: Path, text: str) -> bool:
    try:
        return bool(json.loads(_record(path).read_bytes())["digest"] == _digest(text))
    except (OSError, ValueError, LookupError, TypeError):
        return False


def trust(path: Path, text: str) -> None:
    write_private(_record(path), json.dumps({"file": str(path), "digest": _digest(text)}).encode())


def _record(path: Path) -> Path:
    return home() / "trust" / sha256(bytes(path)).hexdigest()


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
