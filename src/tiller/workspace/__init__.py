"""The user's files and the commands that run on them."""
