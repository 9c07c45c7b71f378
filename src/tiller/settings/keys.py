"""Keys that the user typed in: in the system keyring where there is a usable one, else in owner-only files.

Each endpoint has a file either way, so that the keyring, which is slow to load, is asked only for a key that it has.
"""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from tiller.protocol.errors import TillerError
from tiller.settings.home import home, write_private

_IN_KEYRING = "(in the system keyring)"
_SERVICE = "tiller"


def stored_key(url: str) -> tuple[str, str]:
    """The key, or an empty string, and where it is kept."""
    try:
        key = _file(url).read_text().strip()
    except (OSError, ValueError):
        return "", ""
    if key != _IN_KEYRING:
        return key, str(_file(url))
    import keyring

    with suppress(Exception):  # each back end fails in ways of its own
        return keyring.get_password(_SERVICE, _file(url).name) or "", "the system keyring"
    return "", "the system keyring, which is locked or out of reach,"


def store_key(url: str, key: str) -> None:
    import keyring

    with suppress(Exception):
        if usable_keyring():
            keyring.set_password(_SERVICE, _file(url).name, key)
            key = _IN_KEYRING if keyring.get_password(_SERVICE, _file(url).name) == key else key
    try:
        write_private(_file(url), key.encode(), durable=True)
    except OSError as error:
        raise TillerError(f"Cannot save the key in {_file(url).parent}: {error.strerror}.") from None


def usable_keyring() -> bool:
    """Back ends that store nothing, or store it in the clear, rank below 1."""
    import keyring

    return keyring.get_keyring().priority >= 1


def _file(url: str) -> Path:
    address = urlsplit(url)
    return home() / "keys" / quote(f"{address.scheme}_{address.netloc.lower()}", safe="")
