"""A project to measure in, with a scripted model and a home of its own."""

import os
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from support.model import ScriptedModel
from support.project import Project


@contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory() as folder, closing(ScriptedModel()) as model:
        os.environ["TILLER_HOME"] = f"{folder}/home"
        model.keep_requests = False
        yield Project(Path(folder, "work"), Path(folder, "home"), model)
