"""Turns what the user typed into a message, with the files and images that it names."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from tiller.agent.agent import Agent
from tiller.journal.entries import Said, Seen
from tiller.models.messages import Image
from tiller.protocol.commands import Submit
from tiller.protocol.errors import ToolError, UsageError
from tiller.protocol.events import Notice
from tiller.protocol.text import well_formed
from tiller.tools.reading import read_text
from tiller.workspace import files, images

MAX_PROMPT_CHARS = 10_000_000
MAX_MENTIONS = 50
# A word, as people and terminals write a path: quoted, or with its spaces escaped.
_WORD = r"""(?<![^\s(\[])(?![(\[])(@?)(?:"([^"\n]{1,1000})"|'([^'\n]{1,1000})'|((?:\\ |\S)++))"""


def message_for(agent: Agent, submit: Submit) -> Said:
    if not submit.text.strip() and not submit.images:
        raise UsageError("The prompt is empty. Say what to do.")
    if len(submit.text) > MAX_PROMPT_CHARS:
        raise UsageError("The prompt has over 10 million characters. Save it to a file, and name that.")
    if submit.mentions:
        agent.workspace.secrets.refresh()
    pictures = [_image(agent, agent.workspace.resolve(path)) for path in submit.images]
    context, seen, attached = [submit.context] if submit.context else [], list[Seen](), []
    for path, asked_for in _mentioned(agent, submit.text).items() if submit.mentions else ():
        name = agent.workspace.relative(path)
        try:
            if path.is_dir():
                names = sorted(entry.name + "/" * entry.is_dir() for entry in os.scandir(path))
                context.append(f'<folder path="{name}">\n' + "\n".join(names[:300]) + "\n</folder>")
            elif path.suffix.lower() in images.SUFFIXES:
                pictures.append(_image(agent, path))
            else:
                page = read_text(agent, path)
                context.append(f'<file path="{name}">\n{page.text}\n</file>')
                seen += [page.seen] if page.seen else []
            attached.append(name)
        except (ToolError, OSError, UsageError) as error:
            problem = error if isinstance(error, UsageError) else _unattachable(name, error)
            if asked_for:
                raise UsageError(f"{problem} Remove the @ to send only its name.") from None
            agent.emit(Notice(f"{problem} Only its name is sent.", "warning"))
    if agent.workspace.secrets.mask(submit.text) != submit.text:
        agent.emit(
            Notice("A secret in your message is masked. The model can use one from a file or a variable.", "warning")
        )
    return Said(well_formed(submit.text), "user", tuple(pictures), well_formed("\n\n".join(context)), attached, seen)


def _mentioned(agent: Agent, text: str) -> dict[Path, bool]:
    """What follows an `@` (True), and any other image's path (False), if it exists."""
    found: dict[Path, bool] = {}
    for at, *forms in re.findall(_WORD, text):
        word = "".join(forms).replace("\\ ", " ")
        for name in dict.fromkeys([word, word.rstrip(".,;:!?)]")]):
            name = unquote(name.removeprefix("file://")) if name.startswith("file://") else name
            wanted = name and "\0" not in name and (at or name.lower().endswith(images.SUFFIXES))
            if wanted and len(found) < MAX_MENTIONS and os.path.exists(path := agent.workspace.resolve(name)):
                found[path] = bool(at)
                break
    return found


def _image(agent: Agent, path: Path) -> Image:
    name = agent.workspace.relative(path)
    if not agent.model.endpoint.can_see:
        raise UsageError(f"{agent.model.endpoint.model} cannot see images, so {name} cannot be attached.")
    try:
        picture = images.prepare(files.read_whole(path, name, images.MAX_FILE_BYTES), name)
    except (ToolError, OSError) as error:
        raise _unattachable(name, error) from None
    return Image(picture.media_type, agent.journal.store.put_blob(picture.data))


def _unattachable(name: str, error: Exception) -> UsageError:
    return UsageError(f"Cannot attach {name}: {getattr(error, 'strerror', error)}")
