"""Reads a check's output: where the problems are, and whether it could judge the code at all."""

import re

from tiller.protocol.text import inert

MAX_PROBLEMS = 40
_FILE = r"(?P<file>[\w./@+-]{1,300}\.\w{1,10})"
_PLACES = (
    rf"^(?P<what>(?:error|warning)\b.*)\n\s*--> {_FILE}:(?P<line>\d+):(?P<column>\d+)",  # rustc
    rf"panicked at {_FILE}:(?P<line>\d+):(?P<column>\d+):\n(?P<what>.*)",
    rf"^{_FILE}\((?P<line>\d+),(?P<column>\d+)\): (?P<what>.*)",  # tsc
    rf"^\s*{_FILE}:(?P<line>\d+)(?::(?P<column>\d+))?: +(?P<what>\S.*)",  # gcc, go, pytest, mypy, ruff
    rf'^E?\s*File "{_FILE}", line (?P<line>\d+).*\n'  # a Python traceback
    r"(?:E?\s{3,}.*\n){0,3}?E?\s*(?P<what>\w*(?:Error|Exception)\b.*)",
    rf"^\s*(?P<what>\w*Error\b.*)\n(?:.*\n){{0,12}}?"  # node
    rf"\s+at (?:.*\()?(?:file://)?{_FILE}:(?P<line>\d+):(?P<column>\d+)",
)
_CANNOT_JUDGE = {
    "its checker is missing": r"No module named '?(pytest|mypy|ruff)\b|Missing script|make.*Error 127",
    "a service that it needs is not there": r"(?i)connection refused|ECONNREFUSED|(could |can)not connect to",
    "the sandbox stopped it": r"Read-only file system|EROFS",
}
_NO_TESTS = r"no tests ran|No tests found|No test files found|Ran 0 tests|running 0 tests|\[no test files\]|^. tests 0$"
_SOME_TESTS = r"running [1-9]|^ok\s|^(--- )?FAIL|\b[1-9]\d* (passed|failed|passing|error)|^error"


def problems_in(output: str, root: str) -> list[str]:
    """Each as `file:line:col: message`."""
    text = "\n".join(line[:500] for line in inert(output).replace(f"{root}/", "").splitlines())
    found = sorted((match for place in _PLACES for match in re.finditer(place, text, re.MULTILINE)), key=re.Match.start)
    lines = (
        f"{match['file'].removeprefix('./')}:{match['line']}:{match.groupdict().get('column') or 1}: "
        + match["what"].strip()
        for match in found
        if not match["file"].startswith("/") and not match["what"].startswith(("in ", "note:"))
    )
    return list(dict.fromkeys(lines))[:MAX_PROBLEMS]


def obstacle(output: str, exit_code: int) -> str:
    """Why this run says nothing about the code, if so."""
    if exit_code in (126, 127):
        return "its checker is missing"
    if re.search(_NO_TESTS, output, re.MULTILINE) and not re.search(_SOME_TESTS, output, re.MULTILINE):
        return "there are no tests"
    return next((why for why, pattern in _CANNOT_JUDGE.items() if exit_code and re.search(pattern, output)), "")


def essence(output: str, root: str) -> list[str]:
    """What stays the same when a check fails in the same way again, though lines have moved."""
    telling = problems_in(output, root) + re.findall(r"(?m)^\W*(?:FAIL|not ok|E  ).*", output)
    lines = telling or output.replace(root, "").splitlines()[-20:]
    return sorted(re.sub(r":\d+|0x[0-9a-f]+|[\d.]+ ?m?s\b", "", line) for line in lines)
