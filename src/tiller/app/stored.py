"""Stored sessions, for front ends."""

from tiller.journal.library import delete, fork, raw_lines, replay, sessions

__all__ = ["delete", "fork", "raw_lines", "replay", "sessions"]
