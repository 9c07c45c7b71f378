"""Operations that choose a model or give it a key."""

from contextlib import suppress
from typing import Literal

from tiller.commands.registry import Host, fill, operation, pick, table
from tiller.models.endpoint import resolve
from tiller.models.presets import PRESETS, require_provider
from tiller.protocol.dialogs import Field, Option
from tiller.protocol.errors import TillerError, UsageError
from tiller.protocol.values import Outcome
from tiller.settings.keys import store_key, stored_key
from tiller.settings.load import mask
from tiller.settings.schema import TIERS

CLEAR = "clear"
Tier = Literal["main", "lite", "advanced"]


@operation("model")
async def move_pointer(host: Host, name: str | None = None) -> Outcome:
    """Choose the model, and leave the tiers alone. `clear` goes back to main."""
    preferences = host.preferences
    if name is None:
        clear = Option(CLEAR, "Clear the pointer", f"follow main ({_model_of(host, 'main')})")
        tiers = [Option(tier, tier, _model_of(host, tier)) for tier in TIERS[1:]]
        name = await pick(host, "Model", [clear, *tiers, *await _models(host)], free_text=True)
    resolve(preferences.settings, "main" if name == CLEAR else name)
    file = preferences.settings.files[0].config
    if (file.api_key or file.headers) and file.model and not (file.provider or file.base_url or file.main):
        preferences.save("main", file.model, "user")  # the old pointer is all that says whose key this is
    host.configure(model=None)
    preferences.save("model", None if name == CLEAR else name, "user")
    host.configure()
    now = host.agent.model.endpoint.model
    return Outcome(
        f"The pointer is cleared, so main is in use: **{now}**." if name == CLEAR else f"Using **{now}**.", now
    )


@operation("models")
async def list_models(host: Host) -> Outcome:
    """List the tiers and the models on offer."""
    tiers, options = {tier: _model_of(host, tier) for tier in TIERS}, await _models(host)
    rows = [*tiers.items(), *((option.value, "in use" if option.current else option.detail) for option in options[:60])]
    more = f"\n\n{len(options) - 60} more; /model searches them all." if len(options) > 60 else ""
    return Outcome(table(("Name", "Is"), list(rows)) + more, {"tiers": tiers, "models": [o.value for o in options]})


@operation("tier")
async def retarget(host: Host, tier: Tier | None = None, name: str | None = None) -> Outcome:
    """Give a tier another model, from its next use. `clear` makes it follow main."""
    chosen = tier or await pick(host, "Tier", [Option(one, one, _model_of(host, one)) for one in TIERS])
    if name is None:
        follow = [] if chosen == "main" else [Option(CLEAR, "Follow main", _model_of(host, "main"))]
        name = await pick(host, f"Model for {chosen}", [*follow, *await _models(host)], free_text=True)
    if name in TIERS or (name == CLEAR and chosen == "main"):
        raise UsageError(f"{chosen} needs a model's name, not `{name}`.")
    has_endpoint = isinstance(host.preferences.settings.files[0].given.get(chosen), dict)
    if name != CLEAR and not has_endpoint:
        resolve(host.preferences.settings, name)
    key = f"{chosen}.model" if has_endpoint and name != CLEAR and "@" not in name else chosen
    host.preferences.save(key, None if name == CLEAR else name, "user")
    host.configure()
    return Outcome(f"{chosen} is now **{_model_of(host, chosen)}**.", {chosen: _model_of(host, chosen)})


@operation("lite")
async def retarget_lite(host: Host, name: str | None = None) -> Outcome:
    """Choose the model of the lite tier."""
    return await retarget(host, "lite", name)


@operation("advanced")
async def retarget_advanced(host: Host, name: str | None = None) -> Outcome:
    """Choose the model of the advanced tier."""
    return await retarget(host, "advanced", name)


@operation("focus")
async def focus(host: Host, state: Literal["on", "off"] | None = None) -> Outcome:
    """Put this session on the lite tier, or take it off."""
    on = state == "on" if state else host.preferences.live.get("model") != "lite"
    host.configure(model="lite" if on else None)
    return Outcome(f"Focus is {'on' if on else 'off'}: this session uses **{host.agent.model.endpoint.model}**.", on)


@operation("key")
async def set_key(host: Host, provider: str | None = None) -> Outcome:
    """Save an API key for the endpoint in use, or for a provider."""
    endpoint = host.agent.model.endpoint
    if provider and len(provider) > 20:
        raise UsageError("Do not type a key on the command line. /key asks for it, hidden.")
    url = PRESETS[require_provider(provider)].url() if provider else endpoint.address
    key = (await fill(host, f"Key for {url}", Field("key", "API key", secret=True)))["key"].strip()
    if not (key and key.isascii() and key.isprintable()):
        raise UsageError("That is empty, or holds characters that no key has. Nothing was changed.")
    source = endpoint.key_source if url == endpoint.address else ""
    if source.endswith(f"` in {host.preferences.settings.path}"):
        host.preferences.save(source.split("`")[1], key, "user")  # a key in the config would outrank a stored one
    else:
        store_key(url, key)
    if url == endpoint.address:
        host.preferences.typed_keys[endpoint.base_url] = key
    host.configure()
    outranked = source and not source.startswith(("`", "/"))
    return Outcome(
        f"Saved `{mask(key)}` for {url}." + (f" At the next start {source} outranks it." if outranked else "")
    )


def _model_of(host: Host, tier: str) -> str:
    try:
        return resolve(host.preferences.settings, tier).model
    except UsageError:
        return "not set"


async def _models(host: Host) -> list[Option]:
    """Those of the endpoint in use, and each other provider that has a key."""
    client, settings = host.agent.model, host.preferences.settings
    endpoint, names = client.endpoint, [client.endpoint.model]
    with suppress(TillerError):
        names += await client.list_models()
    elsewhere = True
    with suppress(UsageError):
        elsewhere = resolve(settings, endpoint.model).base_url != endpoint.base_url
    suffix = f"@{endpoint.provider}" if elsewhere and endpoint.provider else ""
    options = [
        Option(name + suffix, name, endpoint.provider or "", name == endpoint.model) for name in dict.fromkeys(names)
    ]
    for provider, preset in PRESETS.items():
        if preset.model and provider != endpoint.provider and (preset.key() or stored_key(preset.url())[0]):
            options.append(Option(f"{preset.model}@{provider}", preset.model, provider))
    return options
