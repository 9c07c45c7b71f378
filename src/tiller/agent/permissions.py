"""Decides whether a call that does more than read may run."""

import asyncio

from tiller.agent.agent import Agent
from tiller.agent.hooks import Hook, Invocation, Run
from tiller.agent.tool import Effect, ToolResult
from tiller.journal.entries import Asked, Decided


class Permissions(Hook):
    async def around_call(self, invocation: Invocation, run: Run) -> ToolResult:
        if invocation.effect is not Effect.READ and (refusal := await self._refusal(invocation.key)):
            return ToolResult(f"This call was refused and did not run: {refusal}", failed=True)
        return await run()

    async def _refusal(self, call: str) -> str | None:
        agent = self.agent
        if agent.approval == "deny":
            return "the session is read-only (--approval deny). Say what you would change instead."
        decisions = agent.views.turn.decisions  # one may have been made before the turn was parked
        if call not in decisions:
            if agent.approval == "auto":
                return None
            if not agent.interactive:
                return "it needs approval, and a headless run has no one to ask. --approval auto would allow it."
            answered = agent.questions[call] = asyncio.get_running_loop().create_future()
            try:
                agent.record(Asked(call))
                await answered
            finally:
                agent.questions.pop(call, None)
        return None if decisions[call].allow else f"the user said no. {decisions[call].reason}".rstrip()


def answer(agent: Agent, decision: Decided) -> None:
    """A late or second answer is ignored: another front end may have been quicker."""
    answered = agent.questions.get(decision.call)
    if answered and not answered.done():
        agent.record(decision)
        answered.set_result(None)
