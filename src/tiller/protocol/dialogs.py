"""Ways to ask the user something. A front end that can show these three can run any command."""

from msgspec import Struct


class Option(Struct, frozen=True, omit_defaults=True):
    value: str
    label: str
    detail: str = ""
    current: bool = False


class Picker(Struct, frozen=True, tag="picker"):
    """Answered with an option's value. With `free_text`, the user may type something else."""

    title: str
    options: list[Option]
    free_text: bool = False


class RangePicker(Struct, frozen=True, tag="range_picker"):
    """Answered with the values of the first and the last option of a range."""

    title: str
    options: list[Option]


class Field(Struct, frozen=True, omit_defaults=True):
    name: str
    label: str
    value: str = ""
    secret: bool = False
    lines: int = 1


class Form(Struct, frozen=True, tag="form"):
    """Answered with each field's text, by name."""

    title: str
    fields: list[Field]


Dialog = Picker | RangePicker | Form
Response = str | list[str] | dict[str, str] | None  # None: the user skipped it
