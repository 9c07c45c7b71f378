"""`tiller doctor`."""

import asyncio
from argparse import Namespace

from tiller.app.doctor import examine
from tiller.front.cli.arguments import settings_of
from tiller.front.cli.printing import say


def report(arguments: Namespace) -> None:
    for subject, is_well, (first, *more) in asyncio.run(
        examine(arguments.workspace, arguments.config, settings_of(arguments))
    ):
        say("\n".join([f"{'ok' if is_well else '!!'}  {subject}: {first}", *(f"      {line}" for line in more)]))
