"""Tools about the session itself."""

from tiller.agent.tool import Effect, ToolContext, tool
from tiller.journal.entries import Planned
from tiller.protocol.values import PlanStep


@tool(Effect.READ, overlaps=False)
async def update_plan(ctx: ToolContext, steps: list[PlanStep]) -> str:
    """Show the user your plan for a task of several steps. Send the whole list each time it changes."""
    ctx.agent.record(Planned(steps))
    return f"Plan updated: {sum(step.status == 'completed' for step in steps)} of {len(steps)} completed."


@tool(Effect.READ, declared=False)
async def current_model(ctx: ToolContext) -> dict[str, object]:
    """Tell which model you are, where it is served, and its limits."""
    model = ctx.agent.model
    endpoint = model.endpoint
    return {
        "model": endpoint.model,
        "provider": endpoint.provider,
        "base_url": endpoint.address,
        "protocol": endpoint.protocol,
        "reasoning_effort": endpoint.options.reasoning_effort,
        "thinking_budget": endpoint.options.thinking_budget,
        "context_window": model.catalogue.window,
    }
