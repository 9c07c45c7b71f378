"""Times what the sandbox costs, through the Python API.

scripts/uv run python benchmarks/sandbox.py
"""

import asyncio
import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from scratch import scratch_project

from support.model import shell
from tiller import events

CONNECTIONS = """
import socket, time
server, began = socket.create_server(("127.0.0.1", 0)), time.perf_counter()
for _ in range(500):
    socket.create_connection(server.getsockname()).close(), server.accept()[0].close()
print((time.perf_counter() - began) * 2)
"""


async def measure(project, sandbox):
    times = []
    project.write("connections.py", CONNECTIONS)
    project.model.play(*(shell("echo hi") for _ in range(300)), shell(f"{sys.executable} connections.py"))
    async with project.open(sandbox=sandbox) as session:
        kinds = (events.Replied, events.ToolFinished)
        session.subscribe(lambda event: isinstance(event, kinds) and times.append(time.perf_counter() * 1000))
        await session.run("Go.")
    first, *rest = [end - start for start, end in pairwise(times)][:600:2]
    return first, median(rest), float(project.model.results[-1])


def main():
    print("| Sandbox | First command, ms | Each later one, ms | A loopback connection, ms |\n|---|---|---|---|")
    for sandbox in ("off", "bubblewrap", "landlock"):
        with scratch_project() as project:
            runs = [asyncio.run(measure(project, sandbox)) for _ in range(3)]
        print(f"| {sandbox} | {' | '.join(f'{median(column):.3g}' for column in zip(*runs, strict=True))} |")


if __name__ == "__main__":
    main()
