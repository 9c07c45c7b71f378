"""What a front end can tell a session."""

from msgspec import Struct

from tiller.protocol.values import Approval


class Submit(Struct, frozen=True, tag="submit"):
    """Start a turn. If one is running, the message is delivered between its steps."""

    text: str
    images: tuple[str, ...] = ()


class Resume(Struct, frozen=True, tag="resume"):
    """Go on with a turn that was parked, interrupted or stopped by a limit."""


class Cancel(Struct, frozen=True, tag="cancel"):
    """Stop the running turn and the commands that it waits for."""


class Park(Struct, frozen=True, tag="park"):
    """Stop the running turn but leave it open, so that any process can resume it."""


class Answer(Struct, frozen=True, tag="answer"):
    """Answer the `Question` about a call. The model is told the reason for a refusal."""

    call: str
    allow: bool
    reason: str = ""


class SetModel(Struct, frozen=True, tag="set_model"):
    """Use another model or tier from the next request on. Nothing is saved."""

    model: str


class SetApproval(Struct, frozen=True, tag="set_approval"):
    """Change the approval mode from the next call on."""

    mode: Approval


Command = Submit | Resume | Cancel | Park | Answer | SetModel | SetApproval
