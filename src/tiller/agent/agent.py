"""The parts of one session, as the loop, the hooks and the tools see them."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from tiller.agent.checkpoints import Recorder
from tiller.agent.dialogs import Dialogs
from tiller.agent.inbox import Inbox
from tiller.agent.permissions import Approvals
from tiller.agent.prompt import briefing
from tiller.agent.toolbox import Toolbox
from tiller.journal.entries import Briefed, Entry, Rewound
from tiller.journal.journal import Journal
from tiller.journal.store import StoreError
from tiller.journal.transcript import event_for
from tiller.journal.views import Views
from tiller.models.client import ModelClient
from tiller.models.wire import Emit
from tiller.protocol.values import Approval
from tiller.settings.schema import Config
from tiller.workspace.workspace import Workspace

if TYPE_CHECKING:
    from tiller.agent.policy import Policy
    from tiller.agent.verifying import Verifier

_TEXT_FIELDS = frozenset({"text", "context", "diff", "command", "reason", "error"})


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
        connect: Callable[[str], ModelClient],
    ) -> None:
        self.config, self.model, self.workspace = config, model, workspace
        self.journal, self.toolbox, self.emit = journal, toolbox, emit
        self.interactive = interactive  # someone is there to answer questions
        self.approval: Approval = config.approval
        self.connect = connect  # to a tier, for a side request
        self.inbox = Inbox()
        self.views = views
        self.dialogs = Dialogs(emit)
        self.approvals, self.recorder = Approvals(self), Recorder(self)
        workspace.shell.permit, workspace.shell.on_idle = (
            self.approvals.permit_connection,
            self.approvals.drop_connections,
        )

    @cached_property
    def policy(self) -> "Policy":
        from tiller.agent.policy import Policy

        return Policy(self)

    @cached_property
    def verifier(self) -> "Verifier":
        from tiller.agent.verifying import Verifier

        return Verifier(self)

    def set_approval(self, mode: Approval) -> None:
        self.approval = mode
        self.inbox.remove(*(entry for entry in self.inbox.waiting if isinstance(entry, Briefed)))
        if self.views.turn.status is None and (news := self.news()):
            self.inbox.waiting.append(news)

    def news(self) -> Briefed | None:
        return briefing(self.workspace, self.approval, self.views.conversation.facts)

    def record(self, entry: Entry) -> None:
        """The one way in which a session's state changes: stored first, then folded, then announced."""
        self._mask(entry)
        self.journal.append(entry)
        if isinstance(entry, Rewound) and entry.to is not None:
            self.views = Views()
            self.views.load(Journal(self.journal.store, self.journal.session))
        else:
            self.views.apply(entry)
        if event := event_for(entry, self.views.turn, self.journal.session):
            self.emit(event)

    def _mask(self, entry: Entry) -> None:
        """Only the model's own reply is kept as it came, since it must go back unchanged."""
        mask = self.workspace.secrets.mask
        for name in _TEXT_FIELDS.intersection(entry.__struct_fields__):
            if text := getattr(entry, name):
                setattr(entry, name, mask(text))

    def deliver_inbox(self) -> None:
        while self.inbox.waiting:
            entry = self.inbox.waiting.pop(0)
            try:
                self.record(entry)
            except StoreError:
                self.inbox.waiting.insert(0, entry)
                raise
