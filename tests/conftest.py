import asyncio
import os

import pytest
from hypothesis import HealthCheck, settings

from support.model import PROTOCOLS, ScriptedModel
from support.project import Project
from tiller.models import client
from tiller.models.presets import KEY_VARIABLES

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the developer's settings, keys or proxies."""
    for name in list(os.environ):
        if name in KEY_VARIABLES or name.startswith(("TILLER_", "AWS_REGION")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.setenv("TILLER_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def model():
    server = ScriptedModel()
    yield server
    server.close()
    assert server.refusals == []


@pytest.fixture
def project(tmp_path, home, model):
    (tmp_path / "work").mkdir()
    project = Project((tmp_path / "work").resolve(), home, model)
    yield project
    project.close()


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def waits(monkeypatch):
    """Skips the pauses between retries, and lists them."""
    pauses = []

    class Clock:
        @staticmethod
        async def sleep(seconds):
            pauses.append(seconds)
            await asyncio.sleep(0)

    monkeypatch.setattr(client, "asyncio", Clock)
    return pauses
