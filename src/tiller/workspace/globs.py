"""Globs for paths: `*`, `**`, `?`, `[a-z]` and `{a,b}`."""

import re

_PARTS = {
    "**/": "(.*/)?",
    "**": ".*",
    "*": "[^/]*",
    "?": "[^/]",
    "{": "(",
    "}": ")",
    "[!": "[^",
    "[": "[",
    "]": "]",
    "-": "-",
}


def expression_for(glob: str) -> str:
    parts = _PARTS | {",": "|" if "{" in glob else ","}
    return re.sub(r"(?s)\\.|\*\*/?|\[!|.", lambda token: parts.get(token[0]) or re.escape(token[0][-1]), glob)


def literal(text: str) -> str:
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", text)
