"""Times the terminal interface in a real pseudo-terminal, on a small session and tree and on large ones.

scripts/uv run python benchmarks/terminal.py
"""

import asyncio
import json
import os
import sys
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from scratch import scratch_project

from support.model import call
from support.terminal import Terminal

RUNS = 5


def ms_until(terminal, marker, since=0):
    """By the bytes, since emulating the screen would take longer than drawing it."""
    began = time.perf_counter()
    while marker not in terminal.output[since:]:
        terminal.output += os.read(terminal._master, 1 << 16)
    return (time.perf_counter() - began) * 1000


def measure(project, entries, files):
    for n in range(files):
        project.write(f"packages/part_{n // 1000}/module_{n // 50}/file_{n}.py", "")
    project.write("packages/the_needle.py", "x = 1\n" * 100)
    steps = [call("read_file", path="packages/the_needle.py") for _ in range(entries // 3)]
    for step in steps:
        step.text = "Some **prose** about `code`.\n\n- a point\n- another\n\n```python\nx = f(1)\n```"
    asyncio.run(project.run(*steps, session="s", max_turns=10**6, token_budget=30_000))
    flags = ["--base-url", project.model.url, "--model", "scripted", "--session", "s", "--log-level", "debug"]
    samples = []
    for _ in range(RUNS):
        frames = project.journal("s").with_name("frames.jsonl")
        frames.unlink(missing_ok=True)
        terminal = Terminal(flags, project.root, size=(120, 40))
        sample = {"Start to the resumed transcript": ms_until(terminal, b"Done.")}
        terminal.press("ctrl+l").see("context")
        for length in range(1, 30):
            terminal.send("x").has_draft("x" * length)
        sample["A frame while typing"] = median(json.loads(line)["ms"] for line in frames.read_text().splitlines())
        for name, keys, marker in [
            ("The first `@`", " @", b"packages/"),
            ("A fuzzy query after it", "thndl", b"the_needle"),
        ]:
            since = len(terminal.output)
            sample[name] = ms_until(terminal.send(keys), marker, since)
            time.sleep(0.1)
        terminal.close()
        samples.append(sample)
    return {name: median(sample[name] for sample in samples) for name in samples[0]}


def main():
    columns = []
    for entries, files in ((10, 100), (10_000, 100_000)):
        with scratch_project() as project:
            columns.append(measure(project, entries, files))
    print("| Case | 10 entries, 100 files, ms | 10,000 entries, 100,000 files, ms |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]:.3g} | {columns[1][name]:.3g} |")


if __name__ == "__main__":
    main()
