"""Server-sent events, from bytes that may be split anywhere."""

from tiller.models.errors import ProviderError

MAX_EVENT_BYTES = 32 << 20


class EventParser:
    """Gives each event's data. Every protocol repeats the event's name inside its data, so names are skipped."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[str]:
        if not chunk:
            return []
        skip_lf, self._after_cr = self._after_cr and chunk[0] == 0x0A, chunk[-1] == 0x0D
        events = []
        for piece in (chunk[1:] if skip_lf else chunk).splitlines(keepends=True):
            self._size += len(piece)
            if self._size > MAX_EVENT_BYTES:
                raise ProviderError("The reply holds an event larger than 32 MB.", "rejected")
            if piece[-1] not in b"\r\n":
                self._line += piece
                continue
            line = (bytes(self._line) + piece).rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf")
            self._line.clear()
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif line.startswith(b"error:"):  # llama.cpp's field for a failure in mid-stream
                self._data.append(b'{"error":%b}' % line[6:])
            elif not line:
                if data := b"\n".join(self._data).strip():
                    events.append(data.decode(errors="replace"))
                self._data, self._size = [], 0
        return events

    def finish(self) -> list[str]:
        """Some servers end the last event with the stream, and no blank line."""
        return self.feed(b"\n\n\n")
