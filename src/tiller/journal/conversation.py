"""The view that requests are built from. After every entry it is one that a strict provider accepts."""

from msgspec.structs import replace

from tiller.journal.entries import (
    Briefed,
    CallBegan,
    CallEnded,
    Entry,
    Omitted,
    Planned,
    Replied,
    Retracted,
    Rewound,
    Said,
    UserRan,
)
from tiller.models.messages import Call, Content, Input, Reply, Text, Thinking
from tiller.protocol.text import clip, one_line
from tiller.protocol.values import PlanStep

NOT_RUN = Content("This call was not run.", failed=True)
INTERRUPTED = Content(
    "This call was interrupted and may have run, in whole or in part. Check its effects before you repeat it.",
    failed=True,
)
IMAGE_TOKENS = 1600
INDEXED_CALLS = 30


class _UserWords(Content, frozen=True):
    """A message that outlasts the steps around it."""


class Conversation:
    def __init__(self) -> None:
        self.history: list[Input | Reply] = []
        self.opening_facts: dict[str, str] = {}  # as the system prompt has them
        self.facts: dict[str, str] = {}
        self.plan: list[PlanStep] = []
        self.tokens = 0  # as the provider last counted, plus a guess at what came since
        self._slots: dict[str, int] = {}  # call: the position of its result in the last input

    def apply(self, entry: Entry) -> None:
        match entry:
            case CallBegan():
                self._set_result(entry.call, INTERRUPTED)
            case CallEnded():
                self._set_result(entry.call, Content(entry.text, entry.images, entry.failed))
            case Replied():
                self._add_reply(entry.id, entry.reply)
            case Said(origin="user"):
                self._add_message(_UserWords("\n\n".join(filter(None, (entry.text, entry.context))), entry.images))
            case Retracted():
                self._retract()
            case UserRan():
                self._add_message(note(f"The user ran `{entry.command}`. Its output:\n{entry.text}"))
            case Said():
                self._add_message(note(entry.text))
            case Briefed() if not self.facts:
                self.opening_facts = self.facts = entry.facts
            case Briefed():
                self.facts = self.facts | entry.facts
                self._add_message(note(f"These facts have changed.\n{facts_text(entry.facts)}"))
            case Rewound(to=None) if entry.files:
                names = one_line(", ".join(entry.files), 1000)
                self._add_message(note(f"The user {'redid' if entry.redo else 'took back'} your changes to: {names}"))
            case Planned():
                self.plan = entry.steps
            case Omitted():
                self._omit(entry)

    def for_request(self) -> list[Input | Reply]:
        last = self.history[-1] if self.history else None
        if last is None or (isinstance(last, Reply) and last.stop != "pause"):
            self._add_message(note("Continue."))
        return self.history

    def _last_input(self) -> Input:
        if not self.history or not isinstance(last := self.history[-1], Input):
            self.history.append(last := Input())
        return last

    def _add_message(self, content: Content) -> None:
        self._last_input().messages.append(content)
        self.tokens += _tokens(content)

    def _retract(self) -> None:
        last = self._last_input()
        for position in [n for n, message in enumerate(last.messages) if isinstance(message, _UserWords)][-1:]:
            self.tokens -= _tokens(last.messages.pop(position))
        if not (last.messages or last.results):
            self.history.pop()

    def _set_result(self, call: str, content: Content) -> None:
        if call in self._slots:
            self._last_input().results[self._slots[call]] = content
            self.tokens += _tokens(content)

    def _add_reply(self, entry_id: int, reply: Reply) -> None:
        calls = reply.calls
        if not (calls or reply.text.strip() or (reply.stop == "pause" and reply.parts)):
            return
        self.for_request().append(reply)
        self._slots = {f"{entry_id}.{position}": position for position in range(len(calls))}
        if calls:
            self.history.append(Input([NOT_RUN] * len(calls)))
        self.tokens = (reply.usage.input_tokens or self.tokens) + tokens_of(reply)

    def without(self, omitted: Omitted) -> list[Input | Reply]:
        """The history less images or reasoning. It is a new list, which tells the encoder to start over."""
        history = self.history
        if omitted.what in ("images", "new_images"):
            first = len(history) - 1 if omitted.what == "new_images" else 0
            history = [_without_images(item) if n >= first else item for n, item in enumerate(history)]
        if omitted.what != "new_images":  # reasoning is bound to all that came before it
            history = [replace(item, source="") if isinstance(item, Reply) else item for item in history]
        return history

    def _omit(self, entry: Omitted) -> None:
        if entry.what == "steps":
            self.history = self._without_old_steps(entry.keep, entry.words)
        if entry.result_chars and self.history and isinstance(last := self.history[-1], Input):
            self.history[-1] = Input([_clipped(result, entry.result_chars) for result in last.results], last.messages)
        self.history = self.without(entry)
        self.tokens = sum(map(tokens_of, self.history))

    def _without_old_steps(self, keep: int, words: int) -> list[Input | Reply]:
        replies = [position for position, item in enumerate(self.history) if isinstance(item, Reply)]
        cut = replies[-keep] if 0 < keep <= len(replies) else len(self.history)
        old, recent = self.history[:cut], self.history[cut:]
        if not recent:
            self._slots = {}
        self.opening_facts = self.facts
        said = [m for item in old if isinstance(item, Input) for m in item.messages if isinstance(m, _UserWords)]
        kept: dict[int, Content] = {}
        for position in [len(said) - 1, 0, *reversed(range(len(said)))] if said else []:  # newest, first, the rest
            if words > 0 and position not in kept:
                kept[position] = _UserWords(clip(said[position].text, max(words // 2, 200)))
                words -= len(kept[position].text)
        calls = [call for item in old if isinstance(item, Reply) for call in item.calls][-INDEXED_CALLS:]
        lines = ["Earlier steps were left out to fit the context window. Read again whatever you need from them."]
        lines += [f"- {call.name} {one_line(call.arguments, 100)}" for call in calls]
        lines += [f"Plan, {step.status}: {step.step}" for step in self.plan]
        return [Input(messages=[*(kept[position] for position in sorted(kept)), note("\n".join(lines))]), *recent]


def note(text: str) -> Content:
    """A message that does not come from the user."""
    return Content(f"<tiller>{text}</tiller>")


def facts_text(facts: dict[str, str]) -> str:
    return "\n".join(f"\n# {name}\n{value}" if "\n" in value else f"{name}: {value}" for name, value in facts.items())


def tokens_of(item: Input | Reply) -> int:
    """A guess, at four characters a token."""
    if isinstance(item, Input):
        return sum(map(_tokens, item.results + item.messages))
    texts = (
        part.arguments if isinstance(part, Call) else part.text
        for part in item.parts
        if isinstance(part, Call | Text | Thinking)
    )
    return sum(len(text) // 4 + 10 for text in texts)


def has_images(item: Input | Reply) -> bool:
    return isinstance(item, Input) and any(content.images for content in item.results + item.messages)


def _tokens(content: Content) -> int:
    return len(content.text) // 4 + 10 + IMAGE_TOKENS * len(content.images)


def _clipped(result: Content, chars: int) -> Content:
    remark = "\n[Cut to fit the context window. Ask for less at a time.]"
    return replace(result, text=clip(result.text, chars) + remark) if len(result.text) > chars else result


def _without_images(item: Input | Reply) -> Input | Reply:
    def stripped(content: Content) -> Content:
        text = f"{content.text}\n[The provider refused a request with this image, so it is left out.]"
        return replace(content, text=text, images=()) if content.images else content

    if isinstance(item, Reply):
        return item
    return Input(list(map(stripped, item.results)), list(map(stripped, item.messages)))
