"""Stored sessions, for front ends."""

from tiller.journal.library import delete, existing, fork, raw_lines, replay, sessions

__all__ = ["delete", "existing", "fork", "raw_lines", "replay", "sessions"]
