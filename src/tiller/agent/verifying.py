"""Runs the project's check, under the same rules and sandbox as any command."""

import asyncio
import os
import shlex
import time
from typing import TYPE_CHECKING

from tiller.agent.hooks import Invocation
from tiller.agent.permissions import authorize
from tiller.agent.tool import Effect
from tiller.journal.entries import Checked
from tiller.models.messages import Call
from tiller.protocol.errors import ToolError
from tiller.protocol.events import ToolOutput
from tiller.protocol.values import Verification
from tiller.workspace import checks, problems
from tiller.workspace.command import Command
from tiller.workspace.history.states import is_folder
from tiller.workspace.output import Output

if TYPE_CHECKING:
    from tiller.agent.agent import Agent

ALREADY_FAILING = "The check fails in the same way on the files as they were before this turn."


class Verifier:
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._latest: tuple[int, Checked] | None = None  # with the fingerprint of the files that it ran on
        self._running: Command | None = None
        self._skipped = False
        self._before: dict[tuple[int, str], list[str] | None] = {}  # by turn and command: how it failed before the turn

    def check(self) -> checks.Check | None:
        configured = self._agent.config.verify
        if configured not in (None, "on", "off"):
            return checks.Check(str(configured))
        return checks.check_for(self._agent.workspace.root, self._agent.recorder.changed_files())

    def current(self) -> Checked | None:
        """The latest result, if it is for the files and the check as they were at the last look."""
        tree, check = self._agent.workspace.history.tree, self._latest and self.check()
        if not (self._latest and tree and check):
            return None
        fingerprint, result = self._latest
        is_current = fingerprint == tree.fingerprint and tree.is_whole and result.command == check.command
        return result if is_current or self._is_untouched(result) else None

    def skip(self) -> None:
        if self._running:
            self._skipped = True
            self._running.released.set()

    async def run(self, check: checks.Check, key: str) -> Checked:
        agent, result = self._agent, Checked(key, check.command, "unverified")
        arguments = {"command": check.command, "unsandboxed": False}
        invocation = Invocation(key, Call(), agent.toolbox.named("execute_command"), arguments, Effect.SHELL)
        try:
            if refusal := await authorize(agent, invocation, check.command):
                raise ToolError(f"it was refused: {refusal}")
            for _ in range(2):  # a formatter may change files once; then the result must be for what it left
                if await self._attempt(check, result, invocation.outside):
                    break
            else:
                result.verdict, result.why = "unverified", "files changed while it ran"
        except ToolError as error:
            result.verdict, result.why = "unverified", str(error).rstrip(".")
        agent.record(result)
        tree = agent.workspace.history.tree
        self._latest = (tree.fingerprint, result) if tree else None
        return result

    def receipt(self, changed: list[str]) -> tuple[Verification, list[str]]:
        """The verdict on the files as they now stand, and what the user should know about it."""
        agent, result = self._agent, self.current()
        notes = ["The folder is too large to follow what commands change."] * agent.recorder.commands_unseen
        if not changed and not notes:
            return Verification("no_changes"), []
        if result is None:
            if agent.config.verify == "off":
                why = "the check is turned off"
            elif changed and all(map(checks.is_doc, changed)):
                why = "only docs changed"
            else:
                why = "no check has run on the files as they now stand" if self.check() else "no check is known"
            return Verification("unverified"), [f"Not checked: {why}.", *notes]
        notes += [f"Not verified: {result.why}."] * bool(result.why) + [ALREADY_FAILING] * result.failed_before
        for what, paths in (
            ("tests", checks.tests_among(changed)),
            ("the check's definition", checks.definitions_among(changed, result.command)),
        ):
            notes += [f"This turn changed {what}: {', '.join(paths[:5])}."] * bool(paths)
        return Verification(result.verdict, result.command, result.exit_code), notes + result.problems[:5]

    def _is_untouched(self, result: Checked) -> bool:
        """In a tree that is not followed, a result holds only until the next call."""
        tree = self._agent.workspace.history.tree
        return bool(tree and not tree.is_whole) and self._agent.views.turn.last_call < result.id

    async def _attempt(self, check: checks.Check, result: Checked, outside: bool) -> bool:
        """False if files that the check was about changed while it ran."""
        agent, began = self._agent, time.monotonic()
        agent.approvals.refused.clear()
        async with agent.recorder.watching(""):
            last_id = agent.journal.last_id
            result.exit_code, result.text = await self._execute(
                check.command, result.call, agent.config.verify_timeout, outside
            )
        tree, root = await agent.workspace.history.ready(), str(agent.workspace.root)
        if result.exit_code is None:
            raise ToolError(
                "it was skipped" if self._skipped else f"it timed out after {agent.config.verify_timeout:g} s"
            )
        refused = result.exit_code and next(iter(agent.approvals.refused), None)
        result.why = f"the sandbox refused {refused}" if refused else problems.obstacle(result.text, result.exit_code)
        if check.syntax_only and not (result.exit_code or result.why):
            result.why = "there are no tests, so only the syntax was checked"
        result.verdict = "unverified" if result.why else "failed" if result.exit_code else "passed"
        result.problems = problems.problems_in(result.text, root) if result.verdict == "failed" else []
        touched = (
            path for path, (was, _) in agent.views.timeline.net_since(last_id + 1).items() if was and not is_folder(was)
        )
        if not all(map(tree.ignored, touched)):
            return False
        if result.verdict == "failed":
            before = await self._failure_before_the_turn(check, 3 * (time.monotonic() - began) + 30, outside)
            result.failed_before = before == problems.essence(result.text, root)
        return True

    async def _execute(
        self, command: str, key: str, seconds: float, outside: bool, shown: bool = True
    ) -> tuple[int | None, str]:
        """The exit code is None if it did not end by itself."""
        workspace, self._skipped = self._agent.workspace, False
        output = Output(workspace.spill, key, (lambda text: self._agent.emit(ToolOutput(key, text))) if shown else None)
        running = self._running = await workspace.shell.start(command, output, outside=outside)
        try:
            await asyncio.wait_for(running.released.wait(), seconds)
        except TimeoutError:
            pass
        finally:
            exit_code, self._running = running.exit_code, None
            self._skipped |= running.released.is_set() and exit_code is None
            await workspace.shell.stop(running)
        if running.error:
            raise ToolError(running.error)
        return exit_code, output.take()

    async def _failure_before_the_turn(self, check: checks.Check, seconds: float, outside: bool) -> list[str] | None:
        """Runs the check once on a copy of the files as they were."""
        from tiller.workspace.history.copying import copy_as_it_was

        agent, turn = self._agent, self._agent.views.timeline.turns[-1].id if self._agent.views.timeline.turns else 0
        if (turn, check.command) not in self._before and not outside and agent.recorder.changed_files():
            self._before = {(turn, check.command): None}
            sandbox, changes = agent.workspace.shell.sandbox, agent.views.timeline.net_since(turn)
            async with copy_as_it_was(agent.workspace.history, changes, sandbox.temp if sandbox else None) as copy:
                # An editable install would otherwise import the new code into the old tree.
                path = shlex.quote(f"{copy}/src{os.pathsep}{copy}") + "${PYTHONPATH:+:$PYTHONPATH}"
                command = f"cd {shlex.quote(str(copy))} || exit 0; export PYTHONPATH={path}\n{check.command}"
                if copy:
                    code, text = await self._execute(command, f"before-{turn}", seconds, False, shown=False)
                    self._before[turn, check.command] = problems.essence(text, str(copy)) if code else None
        return self._before.get((turn, check.command))


def report(result: Checked) -> str:
    """For the model."""
    if result.verdict == "unverified":
        return f"`{result.command}` could not verify the change: {result.why}.\n{result.text[-2000:]}".rstrip()
    if result.verdict == "passed":
        return f"`{result.command}` passed (exit code 0).\n{result.text[-500:]}".rstrip()
    lines = [f"`{result.command}` failed with exit code {result.exit_code}.", *[ALREADY_FAILING] * result.failed_before]
    return "\n".join([*lines, *["Problems:"] * bool(result.problems), *result.problems, "Output:", result.text])
