"""One history of the workspace, learnt from the files. Undo, diffs and the verify gate all read it."""
