"""Messages that wait for the next gap between steps."""

from tiller.journal.entries import Said
from tiller.models.messages import Image
from tiller.protocol.text import well_formed
from tiller.protocol.values import Origin


class Inbox:
    def __init__(self) -> None:
        self.waiting: list[Said] = []

    def post(self, text: str, origin: Origin, images: tuple[Image, ...] = ()) -> None:
        self.waiting.append(Said(well_formed(text), origin, images))

    @property
    def needs_reply(self) -> bool:
        """A job's end is news, but not worth a request of its own."""
        return any(message.origin != "job" for message in self.waiting)
