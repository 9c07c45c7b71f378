"""Names that stand for several settings at once: a thinking level, and a profile."""

from typing import Any

import msgspec
from msgspec import Struct

from tiller.protocol.errors import UsageError
from tiller.protocol.text import did_you_mean
from tiller.settings.schema import Effort, Speed, Thinking

BUDGETS = {"off": 0, "minimal": 1024, "low": 4096, "medium": 8192, "high": 16384, "xhigh": 32768}
NO_PROFILE = "clear"


class Profile(Struct, forbid_unknown_fields=True, omit_defaults=True):
    model: str | None = None
    thinking: Thinking | None = None
    reasoning_effort: Effort | None = msgspec.field(default=None, name="effort")
    speed: Speed | None = None


def profile_settings(profiles: dict[str, Any], name: str) -> dict[str, Any]:
    if name not in profiles:
        raise UsageError(f"There is no profile {name}.{did_you_mean(name, list(profiles))} Define it under `profiles`.")
    try:
        profile = msgspec.convert(profiles[name], Profile)
    except msgspec.ValidationError as error:
        raise UsageError(f"The profile {name} is invalid: {error}.") from None
    return {setting: value for setting, value in msgspec.structs.asdict(profile).items() if value}


def with_thinking(given: dict[str, Any]) -> dict[str, Any]:
    """A level gives the effort and the budget, unless the same source sets those."""
    if (level := str(given.get("thinking"))) not in BUDGETS:
        return given
    implied = (
        {"reasoning_effort": "none"}
        if level == "off"
        else {"reasoning_effort": level, "thinking_budget": BUDGETS[level]}
    )
    return implied | given
