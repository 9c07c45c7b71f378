"""A tool is a typed function that declares its effect. Its schema comes from its signature."""

import asyncio
import inspect
import re
from collections.abc import Callable
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_type_hints

import msgspec
from msgspec import Struct

from tiller.journal.entries import Seen
from tiller.models.messages import Image, Json, ToolSpec
from tiller.protocol.errors import ToolError, UsageError
from tiller.workspace.output import MAX_CHARS

if TYPE_CHECKING:
    from tiller.agent.agent import Agent


class Effect(Enum):
    READ = "read"
    WRITE = "write"
    SHELL = "shell"
    NETWORK = "network"
    DESKTOP = "desktop"


class ToolResult(Struct):
    """`text` and `images` go to the model, and `diff` to the user."""

    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()
    diff: str = ""
    seen: Seen | None = None


class ToolContext:
    """What a tool gets if its first parameter has this type."""

    def __init__(self, agent: "Agent", call: str) -> None:
        self.agent = agent
        self.workspace = agent.workspace
        self.call = call
        self.partial = ""  # what the model is told if the call is cancelled


class Tool:
    """An undeclared tool is reached through `use_tool`. One that `reports_writes` makes them all through the
    workspace, which spares a scan for changes. `only_reads` picks out the harmless calls of a tool that can write.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        effect: Effect,
        *,
        declared: bool = True,
        overlaps: bool = True,
        reports_writes: bool = False,
        max_chars: int = MAX_CHARS,
        only_reads: Callable[[Json], bool] | None = None,
    ) -> None:
        self.function, self.effect, self.declared, self.overlaps = function, effect, declared, overlaps
        self.reports_writes, self.max_chars, self._only_reads = reports_writes, max_chars, only_reads
        self.name: str = getattr(function, "__name__", repr(function))
        self.description = " ".join((function.__doc__ or self.name).split())
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", self.name):
            raise UsageError(f"{self.name} cannot name a tool. Use up to 64 ASCII letters, digits and underscores.")

    @cached_property
    def _signature(self) -> tuple[bool, type[Struct]]:
        """Whether the function takes a context, and its other parameters as a type."""
        hints = get_type_hints(self.function, include_extras=True)
        parameters = list(inspect.signature(self.function).parameters.values())
        takes_context = bool(parameters) and hints.get(parameters[0].name) is ToolContext
        fields = []
        for parameter in parameters[takes_context:]:
            if parameter.name not in hints or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise UsageError(f"The tool {self.name} needs a name and a type for each parameter: {parameter}.")
            default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
            if isinstance(default, list | dict | set):
                default = msgspec.field(default_factory=default.copy)
            fields.append((parameter.name, hints[parameter.name], default))
        return takes_context, msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    @cached_property
    def spec(self) -> ToolSpec:
        try:
            (schema,), definitions = msgspec.json.schema_components([self._signature[1]], ref_template="{name}")
            return ToolSpec(self.name, self.description, _plain(schema, definitions))
        except (TypeError, RecursionError) as error:
            raise UsageError(f"The parameters of the tool {self.name} have no JSON schema: {error}") from None

    def validate(self, arguments: Json) -> Json:
        # Models send null for a parameter that they mean to leave out.
        required = self.spec.parameters.get("required", ())
        given = {name: value for name, value in arguments.items() if value is not None or name in required}
        try:
            return msgspec.structs.asdict(msgspec.convert(given, self._signature[1], strict=False))
        except msgspec.ValidationError as error:
            schema = msgspec.json.encode(self.spec.parameters).decode()
            raise ToolError(f"Wrong arguments for {self.name}: {error}. Its parameters are {schema}") from None

    def effect_of(self, arguments: Json) -> Effect:
        return Effect.READ if self._only_reads and self._only_reads(arguments) else self.effect

    async def run(self, context: ToolContext, arguments: Json) -> ToolResult:
        first = (context,) if self._signature[0] else ()
        if inspect.iscoroutinefunction(self.function):
            value = await self.function(*first, **arguments)
        else:
            value = await asyncio.to_thread(self.function, *first, **arguments)
        if isinstance(value, ToolResult):
            return value
        return ToolResult(value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode())


def tool(effect: Effect, **options: Any) -> Callable[[Callable[..., Any]], Tool]:
    """Make a function a tool. Its docstring tells the model what it does."""
    if not isinstance(effect, Effect):
        raise TypeError("Declare the tool's effect, as in @tool(effect=Effect.READ).")
    return lambda function: Tool(function, effect, **options)


def _plain(schema: Any, definitions: Json) -> Json:
    """The schema with references inlined, which some providers need, and without what only costs tokens."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"]] | {key: value for key, value in schema.items() if key != "$ref"}
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        return _plain(options[0] | {key: value for key, value in schema.items() if key != "anyOf"}, definitions)
    plain: Json = {"type": "string"} if all(isinstance(value, str) for value in schema.get("enum", [0])) else {}
    for key, value in schema.items():
        if key == "properties":
            plain[key] = {name: _plain(inner, definitions) for name, inner in value.items()}
        elif key in ("anyOf", "prefixItems"):
            plain[key] = [_plain(inner, definitions) for inner in value]
        elif key in ("items", "additionalProperties"):
            plain |= {key: _plain(value, definitions)} if isinstance(value, dict) else {}
        elif key not in ("title", "default", "discriminator") and value != []:
            plain[key] = value
    return plain
