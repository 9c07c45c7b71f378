"""Builds an agent from the settings."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tiller.agent.agent import Agent
from tiller.agent.guards import CostLimit, RepeatedFailure, StepLimit, UnfinishedReply
from tiller.agent.hooks import Hook
from tiller.agent.permissions import Permissions
from tiller.agent.recovery import Recovery
from tiller.agent.tool import Effect, Tool
from tiller.agent.toolbox import Toolbox
from tiller.journal.journal import Journal
from tiller.journal.store import FileStore
from tiller.models.client import ModelClient
from tiller.models.endpoint import resolve
from tiller.models.presets import KEY_VARIABLES
from tiller.models.wire import Emit
from tiller.protocol.errors import UsageError
from tiller.settings.load import Settings
from tiller.tools.builtin import TOOLS
from tiller.tools.commands import describe_job
from tiller.workspace.workspace import Workspace

HOOKS: tuple[type[Hook], ...] = (StepLimit, CostLimit, RepeatedFailure, UnfinishedReply, Permissions, Recovery)


def workspace_root(path: str | os.PathLike[str]) -> Path:
    try:
        root = Path(path).expanduser().resolve(strict=True)
    except OSError as error:
        raise UsageError(f"Cannot work in {path}: {error.strerror}. Name an existing folder.") from None
    if not root.is_dir():
        raise UsageError(f"Cannot work in {path}: it is a file. Name a folder.")
    return root


def connect(settings: Settings, store: FileStore, choice: str | None = None) -> ModelClient:
    return ModelClient(resolve(settings, choice), settings, store.get_blob, cache_key=store.session[:64])


def assemble(
    settings: Settings,
    root: Path,
    store: FileStore,
    tools: Iterable[Tool | Callable[..., Any]],
    emit: Emit,
    interactive: bool,
) -> Agent:
    """Takes ownership of the store, once all else is known to be in order."""
    model = connect(settings, store)
    # A function that does not say what it does may do anything.
    own_tools = [tool if isinstance(tool, Tool) else Tool(tool, Effect.WRITE) for tool in tools]
    toolbox = Toolbox([*TOOLS, *own_tools], settings.config.declare_all_tools)
    holding_the_key = {name for name, value in os.environ.items() if len(value) >= 8 and value == model.endpoint.key}
    workspace = Workspace(root, store.folder / "output", KEY_VARIABLES | holding_the_key)
    store.own()
    try:
        agent = Agent(settings.config, model, workspace, Journal(store, store.session), toolbox, emit, interactive)
    except BaseException:
        store.release()
        raise
    workspace.shell.on_job_end = lambda job: agent.inbox.post(describe_job(job), "job")
    return agent
