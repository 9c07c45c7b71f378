"""Stores the files before each call that may write, and records what changed and by whom."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from tiller.agent.hooks import Hook, Invocation, Run, Send, Step
from tiller.agent.tool import Effect, ToolResult
from tiller.journal.entries import Changed
from tiller.models.messages import Reply
from tiller.protocol.errors import ToolError
from tiller.workspace.history.states import Changes, is_folder

if TYPE_CHECKING:
    from tiller.agent.agent import Agent

CERTAIN_SECONDS = 0.5  # in a longer call the user may well have saved a file
HEAD_START_SECONDS = 0.05


class Checkpoints(Hook):
    async def around_request(self, step: Step, send: Send) -> Reply:
        history = self.agent.workspace.history
        if not history.tree and self.agent.approval != "deny":
            asyncio.get_running_loop().call_later(HEAD_START_SECONDS, history.begin)
        return await send()

    async def around_call(self, invocation: Invocation, run: Run) -> ToolResult:
        if invocation.effect is Effect.READ or not invocation.tool:
            return await run()
        try:
            async with self.agent.recorder.watching(invocation.call.arguments, invocation.tool.reports_writes) as mark:
                invocation.mark = mark
                return await run()
        except ToolError as error:
            return ToolResult(f"This call was not run. {error}", failed=True)


class Recorder:
    def __init__(self, agent: "Agent") -> None:
        self._agent, self._history = agent, agent.workspace.history
        self._jobs_ran = False  # since the last look at the files
        self._owed: tuple[str, float] | None = None  # a call whose changes could not be stored when it ended
        self.commands_unseen = False  # in this turn, in a tree too large to follow

    @asynccontextmanager
    async def watching(self, call_text: str, reports_writes: bool = False) -> AsyncIterator[int | None]:
        """Raises ToolError, before the call, if the files cannot be stored. Yields the place in the shared log."""
        await self.settle()
        tree, began = await self._history.ready(), time.monotonic()
        if not (reports_writes or tree.is_whole):
            self.commands_unseen = True
        try:
            yield tree.store.mark()
        finally:
            if reports_writes:
                self._record(self._agent.workspace.take_written(), by_tool=True)
            else:
                self._owed = (call_text, time.monotonic() - began)
                with suppress(ToolError):
                    await self.settle()

    async def settle(self) -> None:
        """Bring the record up to now. What changed while nothing of the agent's ran is the user's: it is left out."""
        agent, owed = self._agent, self._owed
        crashed = None if owed else agent.views.timeline.unsettled
        changes = await self._history.sync()
        jobs_ran, self._owed = self._jobs_ran, None
        self._jobs_ran = any(not job.gone.is_set() and not job.by_user for job in agent.workspace.shell.jobs.values())
        if crashed and crashed.mark is not None:  # what a killed call did cannot be told from what the user did since
            lost = (await self._history.ready()).store.since(crashed.mark)
            agent.record(Changed(lost, uncertain=True, settles=True))
        elif owed:
            sure = owed[1] < CERTAIN_SECONDS and not jobs_ran
            words = set() if sure or not changes else set(re.findall(r"[\w.@+-]+", owed[0].replace("\\n", " ")))
            own = {path: change for path, change in changes.items() if sure or _is_named(path, change, words)}
            self._record(own)
            self._record({path: change for path, change in changes.items() if path not in own}, uncertain=True)
        elif jobs_ran:
            self._record(changes, uncertain=True)

    def changed_files(self) -> list[str]:
        """In this turn. An ignored file counts only if a file tool wrote it."""
        timeline, tree = self._agent.views.timeline, self._history.tree
        since = timeline.turns[-1].id if timeline.turns else 0
        written = {path for step in timeline.steps_since(since) if step.by_tool for path in step.files}
        files = (
            path for path, states in timeline.net_since(since).items() if any(s and not is_folder(s) for s in states)
        )
        return sorted(path for path in files if path in written or not (tree and tree.ignored(path)))

    def _record(self, changes: Changes, by_tool: bool = False, uncertain: bool = False) -> None:
        # The journal is UTF-8, so a name that is not cannot be recorded.
        if changes := {path: change for path, change in changes.items() if not re.search("[\udc80-\udcff]", path)}:
            self._agent.record(Changed(changes, by_tool, uncertain))


def _is_named(path: str, change: tuple[str | None, str | None], words: set[str]) -> bool:
    """The call names the file itself, or a folder that it has made or removed."""
    *folders, name = path.split("/")
    return name in words or (
        None in change and not words.isdisjoint(folders) and not words.isdisjoint(_FOLDER_PROGRAMS)
    )


_FOLDER_PROGRAMS = ("rm", "mv", "cp", "mkdir")
