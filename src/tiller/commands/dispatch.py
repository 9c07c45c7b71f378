"""Finds the operation or skill that the user named, and runs it."""

from typing import Any

from tiller.agent.skills import skills_for
from tiller.commands import general, jobs, models, safety, sessions, tuning, undo
from tiller.commands.registry import OPERATIONS, Host, Skipped, named
from tiller.protocol.commands import Submit
from tiller.protocol.errors import TillerError, ToolError, UsageError
from tiller.protocol.text import did_you_mean
from tiller.protocol.values import Outcome, Suggestion

_REGISTERED_BY = (general, sessions, models, tuning, safety, undo, jobs)


async def invoke(host: Host, name: str, arguments: dict[str, Any] | str) -> Outcome:
    """`arguments` are JSON values, or the words after a slash command."""
    try:
        if found := named(name.lower()):
            return await found.call(host, found.arguments_in(arguments) if isinstance(arguments, str) else arguments)
        skills = skills_for(host.agent.workspace.root)
        if isinstance(arguments, str) and (skill := skills.get(name.lower().removeprefix("skill:"))):
            body = skill.body.replace("$ARGUMENTS", arguments)
            folder = host.agent.workspace.relative(skill.path.parent)
            host.send(
                Submit(
                    f"/{name} {arguments}".rstrip(),
                    mentions=True,
                    context=f"Follow this skill, from {folder}:\n\n{body}",
                )
            )
            return Outcome()
        raise UsageError(f"There is no command /{name}.{did_you_mean(name, [*OPERATIONS, *skills])} /help lists them.")
    except Skipped:
        return Outcome()
    except (TillerError, ToolError) as error:
        return Outcome(str(error), status="error", failure=getattr(error, "status", "error"))
    except OSError as error:
        return Outcome(f"{error.filename}: {error.strerror}.", status="error", failure="error")


def suggestions(host: Host) -> list[Suggestion]:
    commands = [found.suggestion for found in OPERATIONS.values()]
    aliases = [
        Suggestion(alias, "", f"Same as /{found.name}.") for found in OPERATIONS.values() for alias in found.aliases
    ]
    skills = skills_for(host.agent.workspace.root).values()
    return (
        commands
        + aliases
        + [
            Suggestion(f"skill:{skill.name}" if named(skill.name) else skill.name, "", skill.description)
            for skill in skills
        ]
    )
