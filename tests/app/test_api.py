import asyncio
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pytest
from msgspec import Meta

import tiller
from support.model import call, say, shell
from support.project import alive, until
from tiller import events
from tiller.protocol import commands

DOCS = Path(__file__).parents[2] / "docs"


def test_the_documented_example_runs_in_ten_lines(project):
    example = re.search(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)[1]
    project.model.play(call("ticket", number=42), say("Fixed."))
    env = os.environ | {"TILLER_BASE_URL": project.model.url, "TILLER_MODEL": "scripted"}
    done = subprocess.run([sys.executable, "-c", example], cwd=project.root, env=env, capture_output=True, text=True)
    assert "ToolFinished" in done.stdout and "text='Fixed.'" in done.stdout and done.stderr == ""
    assert "42" in project.model.results[0] and len([line for line in example.splitlines() if line.strip()]) <= 10


@dataclass
class Point:
    x: int
    y: int


async def test_a_tools_schema_and_arguments_come_from_its_signature(project):
    @tiller.tool(effect=tiller.Effect.READ)
    async def move(to: Point, speed: Literal["slow", "fast"] = "slow", tries: Annotated[int, Meta(ge=1)] | None = None):
        """Move the
        robot."""
        return {"sum": to.x + to.y, "speed": speed}

    moved, refused = await project.results(
        call("move", to={"x": 1, "y": 2}, speed=None), call("move", to={"x": 1, "y": 2}, tries=0), tools=[move]
    )
    spec = next(t["function"] for t in project.model.requests[0].body["tools"] if t["function"]["name"] == "move")
    assert moved == '{"sum":3,"speed":"slow"}' and ">= 1" in refused
    assert spec["description"] == "Move the robot." and spec["parameters"]["required"] == ["to"]
    assert spec["parameters"]["properties"]["to"]["required"] == ["x", "y"]
    assert spec["parameters"]["properties"]["tries"] == {"type": "integer", "minimum": 1}


async def test_a_tool_that_crashes_or_floods_costs_one_call(project):
    def crash() -> str:
        raise KeyError("oops")

    def flood() -> str:
        return "x" * 1_000_000

    crashed, flooded = await project.results(call("crash"), call("flood"), tools=[crash, flood])
    assert "KeyError: 'oops'" in crashed and len(flooded) < 16_500 and "whole output is in" in flooded


async def test_a_plain_function_counts_as_writing(project):
    def deploy() -> str:
        return "deployed"

    assert "read-only" in (await project.results(call("deploy"), tools=[deploy], approval="deny"))[0]


def test_mistakes_are_named_before_anything_is_stored(project):
    def untyped(value):
        return value

    for options, words in [
        ({"tools": [untyped]}, "a type"),
        ({"modle": "x"}, "Did you mean model"),
        ({"session": "../x"}, "name"),
    ]:
        with pytest.raises(tiller.UsageError, match=words):
            project.open(**options)
    assert not project.home.exists()


async def test_a_replay_gives_the_numbered_events_that_were_live(project):
    await project.run(shell("echo hi"), call("update_plan", steps=[{"step": "a"}]), session="s")
    live = [event for event in project.events if event.seq]
    assert list(tiller.replay("s")) == live and list(tiller.replay("s", after=live[2].seq)) == live[3:]


async def test_cancelling_the_callers_task_cancels_the_turn(project):
    project.model.play(shell("echo $$ > pid; echo begun; sleep 600"))
    async with project.open() as session:
        task = asyncio.create_task(session.run("Go."))
        await until(lambda: project.seen(events.ToolOutput))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not alive(project.pid("pid")) and (await session.run("Again.")).status == "done"


async def test_a_cancel_in_mid_stream_keeps_the_prompt_and_drops_the_reply(project):
    project.model.play(say("Half of this", stall_after=2))
    async with project.open() as session:
        async for event in session.stream("First."):
            if isinstance(event, events.TextDelta):
                session.send(commands.Cancel())
        await session.run("Second.")
    assert project.model.requests[1].body["messages"][1:] == [{"role": "user", "content": "First.\n\nSecond."}]


async def test_a_cancel_straight_after_the_prompt_keeps_the_prompt(project):
    async with project.open(session="s") as session:
        session.send(commands.Submit("Kept."))
    assert "Kept." in project.journal("s").read_text() and project.events[-1].result.status == "cancelled"


async def test_a_session_that_was_never_used_leaves_nothing(project):
    async with project.open():
        pass
    assert list((project.home / "sessions").iterdir()) == []


async def test_leaving_a_stream_cancels_its_turn_and_the_next_can_start(project):
    project.model.play(shell("sleep 600"))
    async with project.open() as session:
        async for event in session.stream("Go."):
            if isinstance(event, events.ToolStarted):
                break
        assert (await session.run("Again.")).text == "Done."


async def test_a_tool_may_have_a_list_as_a_default_and_may_try_to_exit(project):
    def tagged(tags: list[str] = ["x"]) -> str:  # noqa: B006
        sys.exit(tags[0])

    assert "SystemExit: x" in (await project.results(call("tagged"), tools=[tagged]))[0]
