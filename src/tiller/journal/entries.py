"""Everything that a journal can hold. This is a stored format: a change needs a new FORMAT and a migration."""

from typing import Any, Literal

from msgspec import Struct

from tiller.models.messages import Image, Reply
from tiller.protocol.errors import Status
from tiller.protocol.values import Approval, Origin, PlanStep, Verification

FORMAT = 1


class Header(Struct, tag_field="type", tag="header"):
    format: int
    session: str = ""
    created: float = 0
    forked_from: str | None = None


class _Entry(Struct, kw_only=True, omit_defaults=True, tag_field="type"):
    """The journal fills these in. `parent` is the entry that this one follows; 0 is the header."""

    id: int = 0
    parent: int = 0
    time: float = 0


class Briefed(_Entry, tag="briefed"):
    """Facts about the environment. The first goes into the system prompt; a later one holds what changed."""

    facts: dict[str, str]


class TurnBegan(_Entry, tag="turn_began"):
    model: str
    approval: Approval = "auto"
    resumed: bool = False


class Said(_Entry, tag="said"):
    """`context` goes to the model after the text. It holds the `attached` files, or a skill."""

    text: str
    origin: Origin
    images: tuple[Image, ...] = ()
    context: str = ""
    attached: list[str] = []
    seen: "list[Seen]" = []


class Retracted(_Entry, tag="retracted"):
    """The user took back their last message, which had no reply."""


class UserRan(_Entry, tag="user_ran"):
    call: str
    command: str
    text: str
    failed: bool = False


class Configured(_Entry, tag="configured"):
    """Settings for this session. Null takes one back."""

    values: dict[str, Any]


class Cleared(_Entry, tag="cleared"):
    """Requests leave out all that came before."""


class Replied(_Entry, tag="replied"):
    reply: Reply


class Asked(_Entry, tag="asked"):
    """`call` is the id of the reply's entry, a dot, and the call's position in that reply."""

    call: str
    reason: str = ""
    rules: list[str] = []
    diff: str = ""
    target: str = ""  # set for a question about a connection, whose `call` is then a name of its own


class Decided(_Entry, tag="decided"):
    call: str
    allow: bool
    reason: str = ""
    always: bool = False
    by: Literal["user", "policy"] = "user"


class CallBegan(_Entry, tag="call_began"):
    call: str
    allowed_by: str = ""
    outside: bool = False  # of the sandbox


class Seen(Struct, frozen=True):
    """The model got these characters of a file with this content. `end` is None for all the rest."""

    path: str
    digest: str
    start: int = 0
    end: int | None = None
    own: bool = False  # it wrote them itself


class CallEnded(_Entry, tag="call_ended"):
    call: str
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()
    diff: str = ""
    seen: Seen | None = None


class Planned(_Entry, tag="planned"):
    steps: list[PlanStep]


class Omitted(_Entry, tag="omitted"):
    """From here on, requests leave out something that came before. The journal still holds it.

    For "steps", the last `keep` replies stay, and up to `words` characters of what the user said earlier.
    With `result_chars`, the newest results are cut to that length.
    """

    what: Literal["new_images", "images", "reasoning", "steps"]
    keep: int = 0
    words: int = 0
    result_chars: int = 0


class TurnFinished(_Entry, tag="turn_finished"):
    status: Status
    error: str | None = None
    changed_files: list[str] = []
    verification: Verification = Verification("no_changes")


Entry = (
    Briefed
    | Configured
    | Cleared
    | TurnBegan
    | Said
    | Retracted
    | UserRan
    | Replied
    | Asked
    | Decided
    | CallBegan
    | CallEnded
    | Planned
    | Omitted
    | TurnFinished
)
