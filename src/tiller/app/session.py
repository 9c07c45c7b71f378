"""A session as its clients see it: commands in, events out."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Any, Self

from tiller.agent import permissions
from tiller.agent.prompt import briefing
from tiller.agent.tool import Tool
from tiller.app import stored
from tiller.app.assemble import assemble, connect, workspace_root
from tiller.app.turn import RunningTurn
from tiller.journal.entries import Decided
from tiller.journal.store import FileStore, new_id
from tiller.models.endpoint import pointer_notice
from tiller.models.messages import Image
from tiller.protocol import commands
from tiller.protocol.errors import ToolError, UsageError
from tiller.protocol.events import Event, Notice, TurnEnded
from tiller.protocol.values import Result
from tiller.settings.load import check, load
from tiller.workspace import files, images

Listener = Callable[[Event], None]
MAX_PROMPT_CHARS = 10_000_000


class Session:
    """One conversation in one workspace. This process owns it until `close`.

    `session` names one to open or create; `latest` opens the workspace's most recent. `interactive` promises an
    `Answer` to each `Question`. Any other keyword is a setting, and outranks the config file as a flag does.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str] | None = None,
        *,
        session: str | None = None,
        latest: bool = False,
        config: str | os.PathLike[str] | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        interactive: bool = False,
        **settings: Any,
    ) -> None:
        self.workspace = workspace_root(workspace or ".")
        self._settings = load(config, settings)
        self.id = stored.latest(self.workspace) if latest else new_id() if session is None else session
        self._store = FileStore(self.id)
        self._listeners: list[Listener] = []
        self._turn: RunningTurn | None = None
        self._closed = False
        self._agent = assemble(self._settings, self.workspace, self._store, tools, self._emit, interactive)
        self._notices = [Notice(warning, "warning") for warning in self._settings.warnings]
        if pointer := pointer_notice(self._settings):
            self._notices.append(Notice(pointer))
        self._strayed_from = None  # the folder that the session last ran in, if the caller may not know of it
        if (before := self._store.workspace) not in ("", str(self.workspace)):
            self._notices.append(Notice(f"This session last ran in {before}, and goes on in {self.workspace}."))
            self._strayed_from = None if workspace else before
        if damaged := self._agent.journal.damaged_lines:
            self._notices.append(Notice(f"Skipped {damaged} damaged line(s) in {self._store.path}.", "warning"))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self.close()

    @property
    def busy(self) -> bool:
        return self._turn is not None and not self._turn.result.done()

    async def run(self, prompt: str | None = None, images: Sequence[str] = ()) -> Result:
        """Run one turn, after any that is running. Without a prompt, go on with the unfinished one."""
        await self._idle()
        turn = self._start(prompt, images)
        try:
            return await asyncio.shield(turn.result)
        finally:
            await self._end(turn)

    async def stream(self, prompt: str | None = None, images: Sequence[str] = ()) -> AsyncIterator[Event]:
        """As `run`, but yields the turn's events. The last is `TurnEnded`. Leaving early cancels the turn."""
        await self._idle()
        events: asyncio.Queue[Event] = asyncio.Queue()
        unsubscribe, turn = self.subscribe(events.put_nowait), None
        try:
            turn = self._start(prompt, images)
            while not isinstance(event := await events.get(), TurnEnded):
                yield event
            yield event
        finally:
            unsubscribe()
            await self._end(turn)

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Call `listener` with each event, until the returned function is called."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def send(self, command: commands.Command) -> None:
        """Returns at once. What comes of the command arrives as events."""
        agent = self._agent
        if self._closed:
            raise UsageError(f"Session {self.id} is closed. Open it again with Session(session=...).")
        match command:
            case commands.Submit():
                if not command.text.strip() and not command.images:
                    raise UsageError("The prompt is empty. Say what to do.")
                if len(command.text) > MAX_PROMPT_CHARS:
                    raise UsageError("The prompt has over 10 million characters. Save it to a file, and name that.")
                agent.inbox.post(command.text, "user", tuple(map(self._attach, command.images)))
                self._begin(resumed=False)
            case commands.Resume():
                self._resume()
            case commands.Cancel() | commands.Park() if self._turn:
                self._turn.stop("cancelled" if isinstance(command, commands.Cancel) else "parked")
            case commands.Answer():
                permissions.answer(agent, Decided(command.call, command.allow, command.reason))
            case commands.SetModel():
                agent.model = connect(self._settings, self._store, command.model)
            case commands.SetApproval():
                agent.approval = check({"approval": command.mode}, "the command").config.approval
                if self.busy and (news := briefing(self.workspace, agent.approval, agent.views.conversation.facts)):
                    agent.record(news)

    async def close(self) -> None:
        """Cancel the running turn, end every job, and give up the session."""
        if self._closed:
            return
        self._closed = True
        try:
            await self._end(self._turn)
            await self._agent.workspace.shell.close()
            self._agent.model.close()
            if not self._agent.journal.position:
                self._store.delete()
        finally:
            self._store.release()

    def _resume(self) -> None:
        """What is left of a turn runs where, and as freely as, the turn began, unless the caller says otherwise."""
        agent = self._agent
        if not agent.journal.position:
            raise UsageError(f"There is no session {self.id} to go on with. Give a prompt to start it.")
        if agent.views.turn.status == "done" and not agent.inbox.needs_reply:
            raise UsageError(f"Session {self.id} has no unfinished turn. Give a prompt.")
        if self._turn is None:
            if self._strayed_from:
                raise UsageError(f"This turn began in {self._strayed_from}. Go there, or name a folder with -w.")
            if "approval" not in self._settings.flags.given and agent.approval == "auto":
                agent.approval = agent.views.turn.approval
        self._begin(resumed=True)

    async def _idle(self) -> None:
        while self._turn and self.busy:
            await asyncio.shield(self._turn.result)

    def _start(self, prompt: str | None, images: Sequence[str]) -> RunningTurn:
        self.send(commands.Resume() if prompt is None else commands.Submit(prompt, tuple(images)))
        assert self._turn
        return self._turn

    def _begin(self, resumed: bool) -> None:
        if not self.busy:
            while self._notices:
                self._emit(self._notices.pop(0))
            self._turn = RunningTurn(self._agent, self._store, resumed)
            self._turn.result.add_done_callback(self._after_turn)

    def _after_turn(self, ended: "asyncio.Task[Result]") -> None:
        """A message that came while a turn was closing starts the next."""
        finished = not ended.cancelled() and ended.result().status != "error"
        if finished and self._agent.inbox.needs_reply and not self._closed:
            self._begin(resumed=False)

    async def _end(self, turn: RunningTurn | None) -> None:
        if turn and not turn.result.done():
            turn.stop("cancelled")
            await asyncio.shield(turn.result)

    def _emit(self, event: Event) -> None:
        for listener in tuple(self._listeners):
            try:
                listener(event)
            except Exception as error:  # a client's fault must not stop the work that it watches
                asyncio.get_running_loop().call_exception_handler({"message": "A listener failed", "exception": error})

    def _attach(self, path: str) -> Image:
        try:
            data = files.read_whole(self._agent.workspace.resolve(path), path, images.MAX_FILE_BYTES)
            picture = images.prepare(data, path)
        except (ToolError, OSError) as error:
            raise UsageError(f"Cannot attach {path}: {getattr(error, 'strerror', error)}") from None
        return Image(picture.media_type, self._store.put_blob(picture.data))
