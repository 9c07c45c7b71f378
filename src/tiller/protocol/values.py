"""Small values that appear in events, in the journal and in results."""

from typing import Literal

from msgspec import Struct

from tiller.protocol.errors import EXIT_CODES, Status

Approval = Literal["auto", "ask", "deny"]
Origin = Literal["user", "tiller", "job"]


class Usage(Struct, frozen=True):
    """Token counts. `input_tokens` includes those read from and written to the cache."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


class PlanStep(Struct, frozen=True):
    step: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class Verification(Struct, frozen=True):
    verdict: Literal["passed", "failed", "unverified", "no_changes"]
    command: str | None = None
    exit_code: int | None = None


class Result(Struct, frozen=True):
    """How a turn ended. `cost_usd` is None when the model's price is unknown."""

    session: str | None
    status: Status
    text: str = ""
    changed_files: list[str] = []
    verification: Verification = Verification("no_changes")
    usage: Usage = Usage()
    cost_usd: float | None = None
    error: str | None = None

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]


class SessionInfo(Struct, frozen=True):
    """One row of the list of stored sessions. `updated` is in seconds since the epoch."""

    id: str
    title: str
    workspace: str
    updated: float
