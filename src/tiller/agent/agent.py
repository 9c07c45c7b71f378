"""The parts of one session, as the loop, the hooks and the tools see them."""

import asyncio

from tiller.agent.dialogs import Dialogs
from tiller.agent.inbox import Inbox
from tiller.agent.toolbox import Toolbox
from tiller.journal.entries import Entry
from tiller.journal.journal import Journal
from tiller.journal.store import StoreError
from tiller.journal.transcript import event_for
from tiller.journal.views import Views
from tiller.models.client import ModelClient
from tiller.models.wire import Emit
from tiller.protocol.values import Approval
from tiller.settings.schema import Config
from tiller.workspace.workspace import Workspace


class Agent:
    def __init__(
        self,
        config: Config,
        model: ModelClient,
        workspace: Workspace,
        journal: Journal,
        views: Views,
        toolbox: Toolbox,
        emit: Emit,
        interactive: bool,
    ) -> None:
        self.config, self.model, self.workspace = config, model, workspace
        self.journal, self.toolbox, self.emit = journal, toolbox, emit
        self.interactive = interactive  # someone is there to answer questions
        self.approval: Approval = config.approval
        self.inbox = Inbox()
        self.views = views
        self.dialogs = Dialogs(emit)
        self.questions: dict[str, asyncio.Future[None]] = {}  # by call, until a decision is recorded

    def record(self, entry: Entry) -> None:
        """The one way in which a session's state changes: stored first, then folded, then announced."""
        self.journal.append(entry)
        self.views.apply(entry)
        if event := event_for(entry, self.views.turn, self.journal.session):
            self.emit(event)

    def deliver_inbox(self) -> None:
        while self.inbox.waiting:
            entry = self.inbox.waiting.pop(0)
            try:
                self.record(entry)
            except StoreError:
                self.inbox.waiting.insert(0, entry)
                raise
