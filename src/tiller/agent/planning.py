"""Plan mode: the model explores read-only, and its answer is a plan that the user approves or edits."""

from tiller.agent.hooks import Hook
from tiller.models.messages import Reply
from tiller.protocol.dialogs import Field, Form, Option, Picker

_CHOICES = [
    Option("stay", "Keep planning", "say what to change"),
    Option("auto", "Carry it out"),
    Option("ask", "Carry it out, and ask before each change"),
    Option("edit", "Edit the plan, then carry it out"),
]


class PlanApproval(Hook):
    async def before_stop(self, reply: Reply) -> bool:
        agent, plan = self.agent, self.agent.views.turn.text.strip()
        if (
            agent.approval != "plan"
            or not agent.interactive
            or not plan
            or reply.stop != "end"
            or agent.inbox.needs_reply
        ):
            return False
        choice = await agent.dialogs.ask(Picker("Is this the plan?", _CHOICES, free_text=True), by_model=True)
        message = "The plan is approved. Carry it out."
        if choice == "edit":
            edited = await agent.dialogs.ask(Form("Edit the plan", [Field("plan", "Plan", plan, lines=12)]))
            if not isinstance(edited, dict):
                return await self.before_stop(reply)
            choice, message = "auto", f"Carry out this plan instead:\n\n{edited['plan']}"
        if choice in ("auto", "ask"):
            agent.set_approval("auto" if choice == "auto" else "ask")
            agent.inbox.post(message, "user")
        elif isinstance(choice, str) and choice != "stay":
            agent.inbox.post(choice, "user")
        return False
