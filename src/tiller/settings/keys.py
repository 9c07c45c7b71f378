"""Keys that the user typed in, one owner-only file for each endpoint."""

from pathlib import Path
from urllib.parse import quote, urlsplit

from tiller.protocol.errors import TillerError
from tiller.settings.home import home, write_private


def stored_key(url: str) -> tuple[str, str]:
    """The key, or an empty string, and where it is kept."""
    try:
        return _file(url).read_text().strip(), str(_file(url))
    except (OSError, ValueError):
        return "", ""


def store_key(url: str, key: str) -> None:
    try:
        write_private(_file(url), key.encode(), durable=True)
    except OSError as error:
        raise TillerError(f"Cannot save the key in {_file(url).parent}: {error.strerror}.") from None


def _file(url: str) -> Path:
    address = urlsplit(url)
    return home() / "keys" / quote(f"{address.scheme}_{address.netloc.lower()}", safe="")
