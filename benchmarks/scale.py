"""Times Tiller on a usual input and on one ten times as large, through the Python API and the command line.

scripts/uv run python benchmarks/scale.py
"""

import asyncio
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from scratch import scratch_project

from support.model import call, say, shell, together
from tiller import events

RUNS = 3


async def call_ms(project, reply):
    """From the model's reply to the call's result."""
    times = {}
    project.model.play(shell("touch marker"), say("Ready."), reply)
    async with project.open(verify="off") as session:
        await session.run("Store the first checkpoint.")
        session.subscribe(lambda event: times.setdefault(type(event), time.perf_counter()))
        await session.run("Go.")
    return (times[events.ToolFinished] - times[events.Replied]) * 1000


def command_ms(project, *arguments):
    began = time.perf_counter()
    subprocess.run(arguments, cwd=project.root, input=b"", capture_output=True, check=True)
    return (time.perf_counter() - began) * 1000


async def measure(project, scale):
    lines = 5000 * scale
    source = "".join(f"\tvalue_{n} = compute({n}, 'some text to fill the line')\n" for n in range(lines))
    last = f"value_{lines - 1} = compute({lines - 1},"
    for n in range(10_000 * scale):
        project.write(f"tree/{n // 100}/{n}.py", f"name_{n} = 1\n")
    with (project.root / "big.log").open("wb") as log:
        log.writelines(b"x" * 99 + b"\n" for _ in range(500_000 * scale))
    project.write(".gitignore", "big.log\n")

    def edit(old):
        return call("edit_file", path="code.py", old_text=old, new_text="    changed(")

    cases = {
        "Edit, exact (5,000 lines)": edit(last),
        "Edit, other indentation": edit(f"    {last}"),
        "Edit that misses": edit("value_1 = calculate(1, 'some other text')"),
        "Read the end of a log (50 MB)": call("read_file", path="big.log", offset=500_000 * scale),
        "List a tree (10,000 files)": call("list_files"),
        "Search it": call("search_content", pattern="name_777 "),
        "A command that prints (10 MB)": shell(f"head -c {10_000_000 * scale} big.log"),
    }
    found = defaultdict(list)
    for _ in range(RUNS):
        for name, reply in cases.items():
            project.write("code.py", source)
            found[name].append(await call_ms(project, reply))
    project.write("small.py", source[:1200])
    steps = [together(call("read_file", path="small.py")) for _ in range(400 * scale)]
    await project.run(*steps, session="long", max_turns=10**6)
    for _ in range(RUNS):
        resume = project.command("--session", "long", "More.")
        found["`tiller run` on a stored session (400 steps)"].append(command_ms(project, *resume))
        found["`tiller sessions show` on it"].append(command_ms(project, *resume[:3], "sessions", "show", "long"))
    return {name: median(times) for name, times in found.items()}


def main():
    columns = []
    for scale in (1, 10):
        with scratch_project() as project:
            columns.append(asyncio.run(measure(project, scale)))
    print("| Case (usual size) | Usual, ms | Ten times, ms |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]:,.0f} | {columns[1][name]:,.0f} |")


if __name__ == "__main__":
    main()
