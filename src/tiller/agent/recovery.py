"""When a provider will not take the history, leaves out what it objects to, so that no session is bricked."""

from collections.abc import Iterator

from tiller.agent.hooks import Hook, Send, Step
from tiller.journal.conversation import has_images, tokens_of
from tiller.journal.entries import Omitted
from tiller.models.errors import ProviderError
from tiller.models.messages import Input, Reply

FULL, AFTER_TRIM = 0.85, 0.4  # shares of the window; far apart, because each trim costs the provider's cache
MAX_TRIMS, MIN_RESULT_CHARS = 12, 200


class Recovery(Hook):
    async def around_request(self, step: Step, send: Send) -> Reply:
        conversation, catalogue = self.agent.views.conversation, self.agent.model.catalogue
        if conversation.tokens > FULL * catalogue.window:
            await catalogue.load()
            if conversation.tokens > FULL * catalogue.window and (trim := self._trim(AFTER_TRIM * catalogue.window)):
                self.agent.record(trim)
        for _ in range(MAX_TRIMS):
            try:
                return await send()
            except ProviderError as error:
                if error.kind != "overflow":
                    return await self._try_without(error, step, send)
                if (trim := self._trim(sum(map(tokens_of, conversation.history)) / 2)) is None:
                    raise
                self.agent.record(trim)
        return await send()

    async def _try_without(self, error: ProviderError, step: Step, send: Send) -> Reply:
        """The error may have another cause, so an omission is recorded only once it has helped."""
        for suspect in self._suspects(error):
            step.omitted = suspect
            try:
                reply = await send()
            except ProviderError as again:
                if again.kind not in ("image", "reasoning", "rejected"):
                    raise
            else:
                self.agent.record(suspect)
                return reply
        raise error

    def _suspects(self, error: ProviderError) -> Iterator[Omitted]:
        history = self.agent.views.conversation.history
        if error.kind in ("image", "rejected") and has_images(history[-1]):
            yield Omitted("new_images")
        if error.kind == "image" and any(map(has_images, history[:-1])):
            yield Omitted("images")
        if error.kind == "reasoning" and any(isinstance(item, Reply) and item.source for item in history):
            yield Omitted("reasoning")

    def _trim(self, tokens: float) -> Omitted | None:
        """Keeps the newest steps that fit. None if that would gain nothing."""
        history = self.agent.views.conversation.history
        first, last, room, words = history[0], history[-1], tokens * 0.75, max(int(tokens), 2000)
        if len(history) == 1 and isinstance(first, Input) and (len(first.messages) == 1 or tokens_of(first) < 1000):
            return None  # all there is, is the user's prompt
        keep = used = 0
        for item in reversed(history):
            used += tokens_of(item)
            if used > room:
                break
            keep += isinstance(item, Reply)
        else:
            return None
        if not keep and isinstance(last, Input) and last.results:
            # The model has yet to see these results. Dropped whole, they would only be asked for again.
            share = (room - tokens_of(history[-2]) - tokens_of(Input(messages=last.messages))) * 4 / len(last.results)
            if MIN_RESULT_CHARS < share < max(len(result.text) for result in last.results) - MIN_RESULT_CHARS:
                return Omitted("steps", 1, words, int(share))
        return Omitted("steps", keep, words)
