"""A session's append-only record, its storage, and the views that are folded from it."""
