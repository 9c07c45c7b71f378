"""Finds the check that a project already uses, for the packages that changed."""

import json
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from shutil import which

from msgspec import Struct

_DOCS = re.compile(
    r"(?i).*\.(md|markdown|rst|adoc)|(.*/)?(readme|license|copying|notice|authors|changelog|changes)(\.txt)?|(.*/)?docs?/.*\.(txt|png|svg|jpe?g|gif)"
)
_TESTS = re.compile(
    r"(^|/)(tests?|spec|__tests__|testdata)/|(^|/)(test_[^/]*|conftest\.py)$|[._](test|spec)\.\w+$|Tests?\.\w+$"
)
_DEFINITIONS = re.compile(
    r"(^|/)(GNUmakefile|[Mm]akefile|package\.json|Cargo\.toml|go\.mod|pyproject\.toml|pytest\.ini|tox\.ini|setup\.cfg"
    r"|tsconfig[\w.]*\.json|(jest|vitest)\.config\.\w+)$"
)
_PYTHON_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini")
_COMPILE = "import sys; [compile(open(f, 'rb').read(), f, 'exec') for f in sys.argv[1:]]"


class Check(Struct, frozen=True):
    command: str
    syntax_only: bool = False  # it can fail, but a pass shows too little to count


def is_doc(path: str) -> bool:
    return bool(_DOCS.fullmatch(path))


def tests_among(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if _TESTS.search(path)]


def definitions_among(paths: Iterable[str], command: str) -> list[str]:
    programs = set(re.findall(r"(?:^|&& |; |\b(?:ba)?sh )(?:\./)?([\w./-]+)", command))
    return [path for path in paths if _DEFINITIONS.search(path) or path in programs]


def check_for(root: Path, changed: list[str]) -> Check | None:
    """With no changed file, the check of the whole workspace."""
    code = [path for path in changed if not is_doc(path) and not os.path.isabs(path)]
    by_folder: dict[tuple[Path, str], str | None] = {}
    commands: dict[Path, dict[str, None]] = {}
    for path in map(root.joinpath, code or ["_"]):
        for folder in (folder for folder in path.parents if folder.is_relative_to(root)):
            if (folder, path.suffix) not in by_folder:
                by_folder[folder, path.suffix] = _convention(folder, root, path.suffix)
            if command := by_folder[folder, path.suffix]:
                commands.setdefault(folder, {})[command] = None
                break
    parts = [
        command if folder == root else f"(cd {shlex.quote('./' + str(folder.relative_to(root)))} && {command})"
        for folder, found in sorted(commands.items())
        for command in found
    ]
    if parts:
        return Check(" && ".join(parts))
    sources = [f"./{path}" for path in code if (root / path).is_file()][:200]
    if python := [path for path in sources if path.endswith(".py")]:
        parts.append(f'{_python(root, root)} -c "{_COMPILE}" {shlex.join(python)}')
    parts += [f"node --check {shlex.quote(path)}" for path in sources if path.endswith((".mjs", ".cjs"))]
    return Check(" && ".join(parts), syntax_only=True) if parts else None


def _convention(folder: Path, root: Path, suffix: str) -> str | None:
    """Where a folder has several, the one for the changed file's language goes first."""
    makefile = "".join(_text(folder / name) for name in ("GNUmakefile", "Makefile", "makefile"))
    if target := next((name for name in ("test", "check") if re.search(rf"(?m)^{name}\s*:(?!=)", makefile)), None):
        return f"make {target}"
    found = {
        ".js": _node(folder, root),
        ".rs": "cargo test" if (folder / "Cargo.toml").is_file() else None,
        ".go": "go test ./..." if (folder / "go.mod").is_file() else None,
        ".py": _pytest(folder, root),
    }
    own = found.get(".js" if re.fullmatch(r"\.[cm]?[jt]sx?", suffix) else suffix)
    return own or next(filter(None, found.values()), None)


def _node(folder: Path, root: Path) -> str | None:
    try:
        scripts = dict(json.loads(_text(folder / "package.json") or "{}").get("scripts") or {})
    except (ValueError, TypeError, AttributeError):
        return "npm test"  # which names the fault
    locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}
    manager = next((name for lock, name in locks.items() if (folder / lock).exists() or (root / lock).exists()), "npm")
    for name in ("test", "check", "typecheck"):
        if name in scripts and "no test specified" not in str(scripts[name]):
            return "npm test" if (manager, name) == ("npm", "test") else f"{manager} run {name}"
    compilers = [
        os.path.relpath(path, folder) for at in (folder, root) if (path := at / "node_modules/.bin/tsc").exists()
    ]
    return f"{[*compilers, 'tsc'][0]} --noEmit" if (folder / "tsconfig.json").is_file() else None


def _pytest(folder: Path, root: Path) -> str | None:
    if folder != root and not any((folder / name).is_file() for name in _PYTHON_PROJECT):
        return None
    patterns = (
        "test_*.py",
        "*_test.py",
        "test*/**/test*.py",
        "*/test_*.py",
        "*/tests/test*.py",
        "src/*/tests/test*.py",
    )
    if not any(any(folder.glob(pattern)) for pattern in patterns) and "pytest" not in _text(folder / "pyproject.toml"):
        return None
    python = _python(folder, root)
    return "pytest -q" if python == "python3" and which("pytest") else f"{python} -m pytest -q"


def _python(folder: Path, root: Path) -> str:
    places = (at / name / "bin/python" for at in (folder, root) for name in (".venv", "venv"))
    return next((shlex.quote(os.path.relpath(path, folder)) for path in places if path.exists()), "python3")


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    except OSError:
        return ""
