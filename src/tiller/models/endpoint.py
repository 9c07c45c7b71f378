"""Works out from the settings which model to call, where, and with which key."""

from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from tiller.models.presets import CUSTOM, PRESETS, Preset, maker_of, provider_at, provider_named, require_provider
from tiller.protocol.errors import UsageError
from tiller.settings.load import Layer, Settings, expand, mask
from tiller.settings.schema import TIERS, Protocol, Target

_PLACE = ("provider", "base_url", "protocol", "headers")
_PER_MODEL = ("token_budget", "max_output_tokens", "vision", "price")
_PLACEHOLDERS = ("your", "<", "replace", "changeme", "sk-...", "sk-xxx", "...")


class Endpoint(Struct, frozen=True):
    model: str
    provider: str | None
    base_url: str
    protocol: Protocol
    options: Target
    key: str = ""
    key_source: str = ""

    @property
    def preset(self) -> Preset:
        return PRESETS[self.provider] if self.provider else CUSTOM

    @property
    def source(self) -> str:
        """Signatures and ids in a reply mean something only to the source that wrote them."""
        return f"{self.provider or urlsplit(self.base_url).hostname}/{self.protocol}/{self.model}"

    @property
    def is_nearby(self) -> bool:
        """On this machine or a private network, where servers are slow to start and often need no key."""
        host = urlsplit(self.base_url).hostname or ""
        if self.preset.local or host == "127.0.0.1" or host.endswith((".local", ".internal", ".lan")):
            return True
        from ipaddress import ip_address

        try:
            return not ip_address(host).is_global
        except ValueError:
            return "." not in host

    def __repr__(self) -> str:
        return f"Endpoint({self.model} at {self.base_url}, key {mask(self.key)})"


def resolve(settings: Settings, choice: str | None = None) -> Endpoint:
    """The endpoint for a tier or a model's name. By default, for the `model` pointer, or else for `main`."""
    choice = choice or settings.config.model or "main"
    target = _target(settings, choice)
    provider, url, model = _locate(target)
    if not url:
        raise UsageError(_nothing_configured(settings, model))
    if "${" in url:
        variable = url.partition("${")[2].partition("}")[0]
        raise UsageError(f"The address of {provider} is incomplete. Set {variable}, or `base_url` in {settings.path}.")
    preset = PRESETS[provider] if provider else CUSTOM
    model = model or preset.model
    if not model:
        raise UsageError(f"No model is named for {url}. Pass --model NAME, or set `main` in {settings.path}.")
    by_family = (protocol for start, protocol in preset.protocol_by_family.items() if model.lower().startswith(start))
    protocol = target.protocol or next(by_family, preset.protocol)
    key, source = _key(settings, choice, provider, url)
    endpoint = Endpoint(model, provider, url, protocol, msgspec.structs.replace(target, api_key=None), key, source)
    _check_key(endpoint, settings)
    return endpoint


def pointer_notice(settings: Settings) -> str | None:
    """A saved pointer silently overrides `main`, so say so. A flag needs no reminder."""
    pointer, main = settings.config.model, settings.config.main
    if not pointer or pointer == "main" or settings.flags.config.model:
        return None
    name = main.model if isinstance(main, Target) else main
    overridden = f"main ({name})" if name else "main"
    if settings.environment.config.model:
        return f"Using {pointer}: TILLER_MODEL overrides {overridden}."
    return (
        f"Using {pointer}: the `model` pointer in {settings.path} overrides {overridden}. "
        "Clear it with `tiller config set model null`."
    )


def _fields(target: Target) -> dict[str, object]:
    return {name: value for name in Target.__struct_fields__ if (value := getattr(target, name)) is not None}


def _tier(layer: Layer, name: str) -> Target:
    tier = getattr(layer.config, name)
    return tier if isinstance(tier, Target) else Target(model=tier)


def _over(lower: Target, upper: Target) -> Target:
    """A layer that names another place leaves behind what described the old one."""
    values = _fields(lower)
    if "/" in (upper.model or "") and not (upper.provider or upper.base_url):
        prefix, _, rest = (upper.model or "").partition("/")
        at = _locate(lower)[0] if lower.provider or lower.base_url else ""
        literal = at is None or (at and PRESETS[at].slashed_names)
        if at and not literal and (named := provider_named(prefix)):
            upper = msgspec.structs.replace(upper, model=rest, provider=None if named == at else named)
    moved = (upper.provider or upper.base_url) and (lower.provider or lower.base_url)
    if moved and not _same_origin(_locate(lower)[1], _locate(upper)[1]):
        values = {name: value for name, value in values.items() if name not in (*_PLACE, *_PER_MODEL)}
        if upper.provider:
            values.pop("model", None)
    return Target(**(values | _fields(upper)))  # type: ignore[arg-type]


def _given(layer: Layer) -> Target:
    """A layer's top-level settings, without the pointer and without defaults."""
    names = (name for name in Target.__struct_fields__ if name in layer.given and name != "model")
    return Target(**{name: getattr(layer.config, name) for name in names})


def _target(settings: Settings, choice: str) -> Target:
    defaults = Target(
        reasoning_effort=settings.config.reasoning_effort, thinking_budget=settings.config.thinking_budget
    )
    target = _over(defaults, _given(settings.file))
    shared = target
    for layer in (settings.file, settings.environment, settings.flags):
        if layer is not settings.file:
            target, shared = _over(target, _given(layer)), _over(shared, _given(layer))
        target = _over(target, _tier(layer, "main"))
    if choice == "main":
        return target
    own = _own_tier(settings, choice)[1] if choice in TIERS else Target(model=choice)
    if own.model and own.model != target.model:  # main's window and price describe another model
        target = msgspec.structs.replace(target, **{name: getattr(shared, name) for name in _PER_MODEL})
    tuning = {name: value for name, value in _fields(_given(settings.flags)).items() if name not in _PLACE}
    return msgspec.structs.replace(_over(target, own), **tuning)


def _own_tier(settings: Settings, name: str) -> tuple[Layer, Target]:
    layer = settings.flags if name in settings.flags.given else settings.file
    return layer, _tier(layer, name)


def _locate(target: Target) -> tuple[str | None, str | None, str | None]:
    """The provider, base URL and model that a target names or implies."""
    provider, model = require_provider(target.provider) if target.provider else None, target.model
    if target.base_url:
        url = _valid_url(expand(target.base_url))
        return provider or provider_at(url), url, model
    if not provider:
        keyed = [name for name, preset in PRESETS.items() if preset.key() and not preset.local]
        prefix, slash, rest = (model or "").partition("/")
        named = provider_named(prefix) if slash else None
        provider = named or maker_of(model or "")
        if slash and "openrouter" in keyed and provider not in keyed and not (named and PRESETS[named].local):
            provider = "openrouter"
        elif named:
            model = rest
        elif provider not in keyed and not target.api_key:
            resellers = [name for name in keyed if not PRESETS[name].families and name != "openrouter"]
            provider = next(iter(resellers if provider else keyed), provider)
    return provider, PRESETS[provider].url() if provider else None, model


def _valid_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        # Reading the port checks it. The HTTP client would take a bad one for the default port.
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(f"`base_url` is not a web address: {url}. Write it like http://127.0.0.1:8080/v1.")
    if parts.password:
        raise UsageError("`base_url` holds a password. Put credentials in `api_key` or `headers` instead.")
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/chat/completions")).geturl()


def _same_origin(one: str | None, other: str | None) -> bool:
    def origin(url: str | None) -> tuple[str, str | None, int]:
        parts = urlsplit(url or "")
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)

    return origin(one) == origin(other)


def _key(settings: Settings, choice: str, provider: str | None, url: str) -> tuple[str, str]:
    """The first key that was given for this endpoint, and where it is set."""

    def given_for_url(layer: Layer, target: Target) -> bool:
        # A key belongs to the place that its own layer names. If that names none, it belongs to the model in use.
        place = _locate(target)[1] if target.provider or target.base_url or target.model else None
        if place is None or (layer is not settings.file and not (target.provider or target.base_url)):
            pointer = settings.config.model
            place = _locate(_target(settings, pointer if pointer and pointer not in TIERS else "main"))[1]
        return _same_origin(place, url)

    for layer, source in ((settings.flags, "--api-key"), (settings.environment, "TILLER_API_KEY")):
        if layer.config.api_key and given_for_url(layer, _given(layer)):
            return layer.config.api_key, source
    preset = PRESETS[provider] if provider else CUSTOM
    if (found := preset.key()) and (preset.local or preset.serves(url)):
        return found[1], found[0]
    for name in dict.fromkeys([choice, "main"] if choice in TIERS else ["main"]):
        layer, tier = _own_tier(settings, name)
        if tier.api_key and given_for_url(layer, _over(_given(layer), tier)):
            return expand(tier.api_key), f"`{name}.api_key` in {layer.source}"
    file, top = settings.file, _given(settings.file)
    if not (top.provider or top.base_url):
        main = _tier(file, "main")
        top = _over(top, msgspec.structs.replace(main, model=main.model or file.config.model))
    if file.config.api_key and given_for_url(file, top):
        return expand(file.config.api_key), f"`api_key` in {file.source}"
    return "", ""


def _check_key(endpoint: Endpoint, settings: Settings) -> None:
    key = endpoint.key
    if key and not (key.isascii() and key.isprintable()):
        raise UsageError(f"The key from {endpoint.key_source} holds characters that no key has. Paste it again.")
    if endpoint.is_nearby or endpoint.options.headers or (key and not key.lower().startswith(_PLACEHOLDERS)):
        return
    variable = endpoint.preset.key_variables[0] if endpoint.preset.serves(endpoint.base_url) else "TILLER_API_KEY"
    cause = f"{endpoint.key_source} is empty or a placeholder" if endpoint.key_source else "none was given for it"
    raise UsageError(
        f"No usable API key for {endpoint.base_url}: {cause}. "
        f"Set {variable}, or `api_key` in {settings.path} (`tiller config set api_key -`)."
    )


def _nothing_configured(settings: Settings, model: str | None) -> str:
    if settings.config.api_key:
        return (
            f"There is a key, but no endpoint for {model or 'it'}. Set `provider` or `base_url` in {settings.path}, "
            "or pass --provider or --base-url."
        )
    return (
        "No API key was found. Set a provider's key (ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY; "
        f"`tiller providers` lists all), or set `provider` and `api_key` in {settings.path} (`tiller init` writes it). "
        "For a local server, pass --base-url and --model."
    )
