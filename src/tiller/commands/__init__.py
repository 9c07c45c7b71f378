"""The registry of operations. Each is a slash command in every front end."""
