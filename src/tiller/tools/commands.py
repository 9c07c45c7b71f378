"""Tools that run commands and tend background jobs."""

import asyncio
from contextlib import suppress

from tiller.agent.tool import Effect, ToolContext, ToolResult, tool
from tiller.protocol.errors import ToolError
from tiller.protocol.events import ToolOutput
from tiller.protocol.text import one_line
from tiller.workspace.output import Output
from tiller.workspace.readonly import is_read_only
from tiller.workspace.shell import Command

MAX_WAIT_MS = 24 * 3600 * 1000
SETTLE_MS = 200  # long enough for a job to fail at once, or to answer its input


@tool(Effect.SHELL, only_reads=lambda arguments: not arguments["background"] and is_read_only(arguments["command"]))
async def execute_command(
    ctx: ToolContext, command: str, timeout_ms: int | None = None, background: bool = False
) -> ToolResult:
    """Run a bash command in the working directory, with no terminal. It times out after 2 minutes by default.
    `background` starts it as a job and returns at once."""
    shell = ctx.workspace.shell
    output = Output(ctx.workspace.spill, ctx.call, lambda text: ctx.agent.emit(ToolOutput(ctx.call, text)))
    running = shell.start(command, output, takes_input=background)
    timeout_ms = timeout_ms if timeout_ms and timeout_ms > 0 else ctx.agent.config.shell_timeout_ms
    try:
        await _wait(running.released, SETTLE_MS if background else timeout_ms)
        timed_out = not background and not running.released.is_set()
        if timed_out:
            await shell.stop(running)
    except asyncio.CancelledError:
        await shell.stop(running)
        ctx.partial = output.take()
        raise
    if running.error:
        raise ToolError(f"{output.take()}\n{running.error}".lstrip())
    remarks, code = [], running.exit_code
    if timed_out:
        remarks.append(f"Timed out after {timeout_ms / 1000:g} s and was killed. Raise timeout_ms, or use background.")
    elif code:
        remarks.append(f"Exit code {code}." if code > 0 else f"Killed by signal {-code}.")
    if not running.gone.is_set():
        what = "It left processes running" if code is not None else "It runs" if background else "The user let it go on"
        remarks.append(f"{what} as job {shell.keep_as_job(running)}; see read_job, send_input and cancel_job.")
    return ToolResult(_with_remarks(output.take(), remarks) or "(no output)", failed=timed_out or bool(code))


@tool(Effect.READ, declared=False, overlaps=False)
async def list_jobs(ctx: ToolContext) -> str:
    """List the background jobs."""
    return "\n".join(map(describe_job, ctx.workspace.shell.jobs.values())) or "No jobs."


@tool(Effect.READ, declared=False, overlaps=False)
async def read_job(ctx: ToolContext, job: int, wait_ms: int = 0) -> str:
    """Get a job's new output and its state, after waiting up to `wait_ms` for it to end."""
    running = ctx.workspace.shell.job(job)
    await _wait(running.gone, wait_ms)
    return _report(running)


@tool(Effect.SHELL, declared=False)
async def send_input(ctx: ToolContext, job: int, text: str, close: bool = False) -> str:
    """Write to a job's standard input; end a line with \\n. `close` ends the input. Gives the new output."""
    running = ctx.workspace.shell.job(job)
    await running.send(text, close)
    await _wait(running.gone, SETTLE_MS)
    return _report(running)


@tool(Effect.READ, declared=False, overlaps=False)  # ending a job of its own needs no approval
async def cancel_job(ctx: ToolContext, job: int) -> str:
    """End a job and all that it started."""
    running = ctx.workspace.shell.job(job)
    await ctx.workspace.shell.stop(running)
    return _report(running)


def describe_job(job: Command) -> str:
    return f"Job {job.job} ({one_line(job.text, 80)}): {job.state}"


def _report(job: Command) -> str:
    return _with_remarks(job.output.take(), [describe_job(job)])


def _with_remarks(text: str, remarks: list[str]) -> str:
    gap = "\n" if text and not text.endswith("\n") else ""
    return f"{text}{gap}[{' '.join(remarks)}]" if remarks else text


async def _wait(event: asyncio.Event, milliseconds: int) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(min(milliseconds, MAX_WAIT_MS) / 1000):
            await event.wait()
