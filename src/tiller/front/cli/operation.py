"""`tiller op`: one operation of the registry."""

import asyncio
from argparse import Namespace

from tiller.app.session import Session
from tiller.front.cli.arguments import settings_of
from tiller.front.cli.printing import say, say_json, warn
from tiller.front.cli.progress import Progress
from tiller.protocol.commands import json_arguments
from tiller.protocol.errors import EXIT_CODES
from tiller.protocol.events import Event, TurnEnded


def call(arguments: Namespace) -> int:
    return asyncio.run(_call(arguments))


async def _call(arguments: Namespace) -> int:
    given, exit_codes = json_arguments(arguments.json), [0]

    def note_the_end(event: Event) -> None:
        if isinstance(event, TurnEnded):
            exit_codes.append(event.result.exit_code)
            warn(event.result.error or event.result.text)

    options = {"session": arguments.session, "latest": arguments.latest, "config": arguments.config}
    async with Session(arguments.workspace, **options, **settings_of(arguments)) as session:
        session.subscribe(Progress(warn))
        session.subscribe(note_the_end)
        outcome = await session.invoke(arguments.id, given)
        await session.idle()  # some operations start a turn
    say_json(outcome) if arguments.output == "json" else say(outcome.summary)
    return EXIT_CODES[outcome.failure] if outcome.failure else exit_codes[-1]
