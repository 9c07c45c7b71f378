"""`tiller sessions`."""

import gc
import re
import sys
import time
from argparse import Namespace
from pathlib import Path

from tiller.app import stored
from tiller.front.cli.printing import say, say_json, say_table
from tiller.front.cli.progress import call_line, summary
from tiller.protocol import events
from tiller.protocol.text import clip


def list_all(arguments: Namespace) -> None:
    found = list(stored.sessions(Path(arguments.workspace).expanduser().resolve() if arguments.workspace else None))
    if arguments.output == "json":
        say_json(found)
    elif found:
        rows = [(s.id, time.strftime("%Y-%m-%d %H:%M", time.localtime(s.updated)), s.workspace, s.title) for s in found]
        say_table([("ID", "UPDATED", "WORKSPACE", "TITLE"), *rows])
    else:
        say("No sessions yet.")


def show(arguments: Namespace) -> None:
    gc.enable()
    replayed = stored.replay(arguments.session, follow=arguments.follow)
    if arguments.output == "json":
        say_json(list(replayed))
        return
    for event in replayed:
        if arguments.output == "ndjson":
            say_json(event)
        elif text := _markdown(event, limit=600):
            say(text + "\n")
            sys.stdout.flush()


def export(arguments: Namespace) -> None:
    gc.enable()
    if arguments.output == "jsonl":
        sys.stdout.buffer.writelines(stored.raw_lines(arguments.session))
        return
    for event in stored.replay(arguments.session):
        if text := _markdown(event, limit=sys.maxsize):
            say(text + "\n")


def fork(arguments: Namespace) -> None:
    say(stored.fork(arguments.session, arguments.name))


def delete(arguments: Namespace) -> None:
    stored.delete(arguments.session)
    say(f"Deleted {arguments.session}.")


def _markdown(event: events.Event, limit: int) -> str:
    match event:
        case events.Message(origin="user"):
            return f"## User\n\n{event.text}" + (f"\n\n({event.images} attached)" if event.images else "")
        case events.Message() | events.Notice():
            return f"> {event.text}"
        case events.Replied() if event.text.strip():
            return f"## Tiller\n\n{event.text.strip()}"
        case events.ToolStarted():
            return f"**{call_line(event.name, event.arguments)}**"
        case events.ToolFinished():
            body = clip((event.diff or event.text).rstrip(), limit)
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
            return f"{fence}{'diff' if event.diff else ''}\n{body}\n{fence}"
        case events.PlanUpdated():
            return "\n".join(f"- [{'x' if step.status == 'completed' else ' '}] {step.step}" for step in event.steps)
        case events.TurnEnded(result=result):
            return f"> {summary(result)}" + (f"\n> {result.error}" if result.error else "")
    return ""
