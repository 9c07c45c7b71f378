"""Times steps and rewinds in a small and a large tree, through the Python API.

scripts/uv run python benchmarks/undo.py
"""

import asyncio
import sys
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from scratch import scratch_project

from support.model import call, shell
from tiller import events

SIZES, STEPS, RUNS = (100, 100_000), 60, 5


async def step_ms(project, session, replies):
    """From the model's reply to its next request."""
    replied, asked = [], []
    unsubscribe = session.subscribe(lambda e: isinstance(e, events.Replied) and replied.append(time.perf_counter()))
    project.model.play(*(lambda _, reply=reply: asked.append(time.perf_counter()) or reply for reply in replies))
    project.model.play(lambda _: asked.append(time.perf_counter()) or project.model.otherwise)
    await session.run("Go.")
    unsubscribe()
    return median(end - start for start, end in zip(replied, asked[1:], strict=False)) * 1000


async def undo_ms(project, session, command):
    times = []
    for _ in range(RUNS):
        await step_ms(project, session, [shell(command)])
        began = time.perf_counter()
        outcome = await session.invoke("undo")
        times.append((time.perf_counter() - began) * 1000)
        assert outcome.data["restored"], outcome.summary
    return median(times)


async def measure(project, size):
    for n in range(size):
        project.write(f"{n // 100}/{n}.txt", f"name_{n} = 1\n" * 20)
    time.sleep(2)  # a file that is this fresh is read again at each start
    found = {}
    for name in ("The first writing step ever in it", "The first of a later session"):
        async with project.open(verify="off") as session:
            found[name] = await step_ms(project, session, [shell("touch marker")])
    async with project.open(verify="off", max_turns=1000) as session:
        writes = [call("write_file", path="marker.txt", content=str(n)) for n in range(STEPS)]
        found["A file tool's step"] = await step_ms(project, session, writes)
        commands = [shell(f"echo {n} >> 0/0.txt") for n in range(STEPS)]
        found["A writing command's step"] = await step_ms(project, session, commands)
        found["Undo 1 file"] = await undo_ms(project, session, "sed -i s/name/x/ 0/1.txt")
        found["Undo 100 files"] = await undo_ms(project, session, "sed -i s/name/x/ 0/*.txt")
    return found


def main():
    columns = []
    for size in SIZES:
        with scratch_project() as project:
            columns.append(asyncio.run(measure(project, size)))
    print(f"| Case | {' | '.join(f'{size:,} files, ms' for size in SIZES)} |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]:,.1f} | {columns[1][name]:,.1f} |")


if __name__ == "__main__":
    main()
