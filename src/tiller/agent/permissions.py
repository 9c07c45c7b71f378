"""Decides whether a call that does more than read may run."""

import asyncio

from tiller.agent.agent import Agent
from tiller.agent.hooks import Hook, Invocation, Run
from tiller.agent.tool import Effect, ToolContext, ToolResult
from tiller.journal.entries import Asked, Decided
from tiller.protocol.errors import ToolError


class Permissions(Hook):
    async def around_call(self, invocation: Invocation, run: Run) -> ToolResult:
        try:
            refusal = None if invocation.effect is Effect.READ else await self._refusal(invocation)
        except ToolError as error:  # the preview shows that the call cannot work, so the user is spared the question
            return ToolResult(str(error), failed=True)
        return ToolResult(f"This call was refused and did not run: {refusal}", failed=True) if refusal else await run()

    async def _refusal(self, invocation: Invocation) -> str | None:
        agent, call = self.agent, invocation.key
        if agent.approval == "deny":
            return "the session is read-only (--approval deny). Say what you would change instead."
        decisions = agent.views.turn.decisions  # one may have been made before the turn was parked
        if call not in decisions:
            if agent.approval == "auto" or _grant(invocation) in agent.views.session.grants:
                return None
            if not agent.interactive:
                return "it needs approval, and a headless run has no one to ask. --approval auto would allow it."
            await self._ask(invocation)
        return None if decisions[call].allow else f"the user said no. {decisions[call].reason}".rstrip()

    async def _ask(self, invocation: Invocation) -> None:
        agent, call, tool = self.agent, invocation.key, invocation.tool
        diff = await tool.preview(ToolContext(agent, call), **invocation.arguments) if tool and tool.preview else ""
        answered = agent.questions[call] = asyncio.get_running_loop().create_future()
        try:
            agent.record(Asked(call, _grant(invocation), diff))
            await answered
        finally:
            del agent.questions[call]


def answer(agent: Agent, decision: Decided) -> None:
    """A late or second answer is ignored: another front end may have been quicker."""
    answered = agent.questions.get(decision.call)
    if answered and not answered.done():
        agent.record(decision)
        answered.set_result(None)


def _grant(invocation: Invocation) -> str:
    """What "always" allows for the rest of the session."""
    tool = invocation.tool
    if tool and tool.reports_writes:
        return "file edits"
    return f"`{invocation.arguments['command']}`" if "command" in invocation.arguments else tool.name if tool else ""
