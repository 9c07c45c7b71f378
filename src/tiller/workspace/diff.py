"""Line differences, in time that does not depend on how much of a file stayed the same."""

from tiller.protocol.text import clip, well_formed
from tiller.workspace.text import with_plain_newlines

CONTEXT = 3
MAX_CHARS = 40_000
_MAX_COMPARISONS = 4_000_000


def changed_spans(old: list[str], new: list[str]) -> list[tuple[int, int, int, int]]:
    """Each change as its start and end in the old lines, then in the new."""
    head, shorter = 0, min(len(old), len(new))
    while head < shorter and old[head] == new[head]:
        head += 1
    tail = 0
    while tail < shorter - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    if not before and not after:
        return []
    comparisons = len(before) * len(after)
    if comparisons > _MAX_COMPARISONS and len(before) == len(after):  # many lines changed in place
        return [(n, n + 1, n, n + 1) for n in range(head, head + len(before)) if old[n] != new[n]]
    if comparisons <= 1 or comparisons > _MAX_COMPARISONS:
        return [(head, head + len(before), head, head + len(after))]
    from difflib import SequenceMatcher

    changes = SequenceMatcher(None, before, after).get_opcodes()
    return [(head + a, head + b, head + c, head + d) for tag, a, b, c, d in changes if tag != "equal"]


def unified(before: str, after: str) -> str:
    """Hunks as `diff -u` writes them, without the file names."""
    old, new = (with_plain_newlines(text).removesuffix("\n").split("\n") if text else [] for text in (before, after))
    hunks: list[list[tuple[int, int, int, int]]] = []
    for span in changed_spans(old, new)[:2000]:
        if hunks and span[0] - hunks[-1][-1][1] <= 2 * CONTEXT:
            hunks[-1].append(span)
        else:
            hunks.append([span])
    lines = []
    for spans in hunks:
        lead, trail = min(CONTEXT, spans[0][0]), min(CONTEXT, len(old) - spans[-1][1])
        done, new_start = spans[0][0] - lead, spans[0][2] - lead
        old_count, new_count = spans[-1][1] + trail - done, spans[-1][3] + trail - new_start
        lines.append(f"@@ -{done + bool(old_count)},{old_count} +{new_start + bool(new_count)},{new_count} @@")
        for start, end, added_start, added_end in spans:
            lines += [" " + line for line in old[done:start]]
            lines += ["-" + line for line in old[start:end]]
            lines += ["+" + line for line in new[added_start:added_end]]
            done = end
        lines += [" " + line for line in old[done : done + trail]]
    return well_formed(clip("\n".join(lines), MAX_CHARS))
