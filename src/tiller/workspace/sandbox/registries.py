"""The package registries that the user's tools would use. A project's own files have no say in this."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from tiller.models.presets import LOOPBACK

_DEFAULTS = """pypi.org files.pythonhosted.org registry.npmjs.org registry.yarnpkg.com crates.io index.crates.io
static.crates.io proxy.golang.org sum.golang.org repo.maven.apache.org repo1.maven.org rubygems.org"""
_VARIABLES = (
    r"(PIP|UV)_(EXTRA_|DEFAULT_)?INDEX(_URL)?|NPM_CONFIG_REGISTRY|YARN_REGISTRY|GOPROXY|CARGO_REGISTRIES_\w+_INDEX"
)
_FILES = """~/.npmrc ~/.yarnrc.yml ~/.config/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf ~/.config/uv/uv.toml
~/.cargo/config.toml ~/.config/go/env"""
_LOGIN = r"(?m)^.*(_authToken|_auth|_password)\s*=.*\n?"


def target_for(host: str, port: int) -> str:
    """How rules name a place."""
    return f"{'localhost' if host in LOOPBACK else f'[{host}]' if ':' in host else host}:{port}"


def registries() -> set[str]:
    texts = [value for name, value in os.environ.items() if re.fullmatch(_VARIABLES, name.upper())]
    texts += [re.sub(r"(?m)^\s*([#;]|(https?[-_])?proxy\b).*", "", _text(name)) for name in _FILES.split()]
    return {f"{host}:443" for host in _DEFAULTS.split()} | _targets(
        re.findall(r"https?://[^\s\"',|]+", " ".join(texts))
    )


def needs_hidden_login(target: str) -> bool:
    """Whether the user's login for this place is in a file that the sandbox cannot read."""
    npm = _targets(f"https:{url}" for url in re.findall(r"(?m)^(//[^\s]+?)/?:_(?:auth|password)", _text("~/.npmrc")))
    machines = {target_for(host, 0)[:-2] for host in re.findall(r"\bmachine\s+(\S+)", _text("~/.netrc"))}
    return target in npm or target.rpartition(":")[0] in machines


def npm_settings_without_logins() -> str:
    return re.sub(_LOGIN, "", _text("~/.npmrc"))


def _targets(urls: Iterable[str]) -> set[str]:
    found = set()
    for url in urls:
        with suppress(ValueError):
            address = urlsplit(url)
            found.add(target_for(address.hostname or "", address.port or (443 if address.scheme == "https" else 80)))
    return found


def _text(name: str) -> str:
    try:
        return Path(name).expanduser().read_text("utf-8-sig", "replace")
    except OSError:
        return ""
