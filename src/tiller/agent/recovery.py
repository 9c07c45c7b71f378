"""When a provider will not take the history, leaves out what it objects to, so that no session is bricked."""

from tiller.agent.hooks import Hook, Send, Step
from tiller.journal.conversation import has_images, tokens_of
from tiller.journal.entries import Omitted
from tiller.models.errors import ProviderError
from tiller.models.messages import Input, Reply

FULL, AFTER_TRIM = 0.85, 0.4  # shares of the window; far apart, because each trim costs the provider's cache


class Recovery(Hook):
    async def around_request(self, step: Step, send: Send) -> Reply:
        conversation, catalogue = self.agent.views.conversation, self.agent.model.catalogue
        if conversation.tokens > FULL * catalogue.window:
            await catalogue.load()
            if conversation.tokens > FULL * catalogue.window and (trim := self._trim(AFTER_TRIM * catalogue.window)):
                self.agent.record(trim)
        repairs: list[Omitted] = []
        while True:
            try:
                return await send()
            except ProviderError as error:
                repair = self._repair(error)
                if repair is None or len(repairs) >= 12 or (repair.what == "reasoning" and repairs):
                    raise
                repairs.append(repair)
                self.agent.record(repair)

    def _repair(self, error: ProviderError) -> Omitted | None:
        history = self.agent.views.conversation.history
        if error.kind == "overflow":
            return self._trim(sum(map(tokens_of, history)) / 2)
        if error.kind in ("image", "rejected") and has_images(history[-1]):
            return Omitted("new_images")
        if error.kind == "image" and any(map(has_images, history)):
            return Omitted("images")
        if error.kind == "reasoning" and any(isinstance(item, Reply) and item.source for item in history):
            return Omitted("reasoning")
        return None

    def _trim(self, tokens: float) -> Omitted | None:
        """Keeps the newest steps that fit. None if that would gain nothing."""
        history = self.agent.views.conversation.history
        first = history[0]
        if len(history) == 1 and isinstance(first, Input) and (len(first.messages) == 1 or tokens_of(first) < 1000):
            return None  # all there is, is the user's prompt
        keep = used = 0
        for item in reversed(history):
            used += tokens_of(item)
            if used > tokens * 0.75:
                return Omitted("steps", keep, words=max(int(tokens), 2000))
            keep += isinstance(item, Reply)
        return None
