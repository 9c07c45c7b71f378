"""Reads the layers of settings: the user's file, then the environment, then flags."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tiller.protocol.errors import UsageError
from tiller.protocol.text import did_you_mean, well_formed
from tiller.settings.home import home
from tiller.settings.schema import TIERS, Config, Target

MAX_FILE_BYTES = 1 << 20
ENVIRONMENT = {"TILLER_API_KEY": "api_key", "TILLER_BASE_URL": "base_url", "TILLER_MODEL": "model"}
_CHOICES = ("provider", "protocol", "reasoning_effort", "approval")


class Layer(Struct, frozen=True, eq=False):
    """The settings from one source. `config` shows defaults too; `given` is only what the source set."""

    source: str
    given: dict[str, Any]
    config: Config


class Settings(Struct, frozen=True):
    path: Path
    files: tuple[Layer, ...]
    environment: Layer
    flags: Layer
    config: Config
    warnings: list[str]

    @property
    def layers(self) -> tuple[Layer, ...]:
        """From the weakest to the strongest."""
        return (*self.files, self.environment, self.flags)


def config_path(given: str | os.PathLike[str] | None = None) -> Path:
    return Path(given).expanduser().absolute() if given else home() / "config.json"


def load(config_file: str | os.PathLike[str] | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    path = config_path(config_file)
    if config_file and not path.exists():
        raise UsageError(f"{path} does not exist. Create it with `tiller init --config {path}`.")
    file = check(parse(read(path), path), str(path))
    environment = check({name: os.environ.get(key) for key, name in ENVIRONMENT.items()}, "the environment")
    given = check(dict(flags or {}), "the arguments")
    if unknown := unknown_settings(given.given):
        raise UsageError(unknown[0])
    merged = msgspec.convert(file.given | environment.given | given.given, Config, strict=False)
    return Settings(path, (file,), environment, given, merged, [f"{path}: {w}" for w in unknown_settings(file.given)])


def read(path: Path) -> str:
    """The file's text, with its BOM and line endings. A missing file is an empty one."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"{path} is larger than 1 MB, so it is not a config file.")
        return data.decode()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse(text: str, path: Path) -> dict[str, Any]:
    if not text:
        return {}
    import pyjson5

    try:
        data = pyjson5.decode(text)
    except pyjson5.Json5Exception as error:
        from tiller.settings.json5_edit import is_blank

        if is_blank(text):
            return {}
        near = re.search(r"near (\d+)", str(error.message))
        line = text.count("\n", 0, max(int(near[1]) - 1, 0) if near else len(text)) + 1
        cause = re.sub(r",? ?(starting )?near \d+", "", str(error.message)).replace("b'", "'").replace("JSON5", "")
        cause = re.sub(r"U\+([0-9a-fA-F]{4,6})", lambda code: repr(chr(int(code[1], 16))), cause)
        raise UsageError(f"{path}, line {line}: not valid JSON5 ({cause}). Fix the file; it was not changed.") from None
    if not isinstance(data, dict):
        raise UsageError(f"{path}, line 1: the settings must be one object, in braces.")
    return data


def check(data: dict[str, Any], source: str) -> Layer:
    given = _tidy(data)
    try:
        return Layer(source, given, msgspec.convert(given, Config, strict=False))
    except msgspec.ValidationError as error:
        problem, _, name = str(error).partition(" - at `$.")
        name = name.rstrip("`")
        raise UsageError(f"Bad value for `{name}` in {source}: {problem}.{_choices_of(name)}") from None


def unknown_settings(given: dict[str, Any]) -> list[str]:
    scopes = [("", given, Config.__struct_fields__)]
    scopes += [(f"{t}.", given[t], Target.__struct_fields__) for t in TIERS if isinstance(given.get(t), dict)]
    return [
        f"`{prefix}{name}` is not a setting and has no effect.{did_you_mean(name, list(known))}"
        for prefix, values, known in scopes
        for name in values
        if name not in known
    ]


def mask(secret: str) -> str:
    if secret.startswith("${ENV:"):
        return secret
    return f"{secret[:3]}…{secret[-4:]}" if len(secret) >= 16 else "****"


def expand(value: str) -> str:
    """Fill in `${ENV:NAME}`."""
    if "${" not in value:
        return value
    return re.sub(r"\$\{ENV:(\w+)\}", lambda match: os.environ.get(match[1], ""), value).strip()


def _tidy(data: dict[str, Any]) -> dict[str, Any]:
    """Take values as people type them: padded, in any letter case, or left empty to mean unset."""
    tidy = {}
    for name, value in data.items():
        if isinstance(value, str):
            value = well_formed(value.strip().lower() if name in _CHOICES else value.strip())
        elif name in TIERS and isinstance(value, dict):
            value = _tidy(value)
        if value not in (None, "", {}):
            tidy[name] = value
    return tidy


def _choices_of(name: str) -> str:
    fields = msgspec.inspect.type_info(Config).fields  # type: ignore[attr-defined]
    kinds = [field.type for field in fields if field.name == name.rpartition(".")[2]]
    options = [option for kind in kinds for option in getattr(kind, "types", [kind])]
    values = [value for option in options for value in getattr(option, "values", ())]
    return f" Use one of: {', '.join(values)}." if values else ""
