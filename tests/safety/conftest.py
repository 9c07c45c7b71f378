import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tiller import events
from tiller.protocol import commands
from tiller.workspace.sandbox.backends import available


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """A home folder of the test's own. Every credential in it is made up."""
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup"))
    (folder := tmp_path / "user").mkdir()
    (folder / ".gitconfig").write_text(
        "[user]\nname = test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    monkeypatch.setenv("HOME", str(folder))
    for name in list(os.environ):
        if name.upper().startswith(("XDG_", "PIP_", "UV_", "NPM_", "CARGO_", "GIT_")):
            monkeypatch.delenv(name)
    return folder


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    if request.param not in dict(available(request.param, [])):
        pytest.skip(f"this machine has no {request.param}")
    return request.param


@pytest.fixture
def repository(project):
    project.write("file", "one\n")
    subprocess.run("git init -q && git add . && git commit -qm first", shell=True, cwd=project.root, check=True)
    return project.root


@pytest.fixture
def asked(project):
    """Runs a turn with a user who gives one answer to everything. Returns the questions."""

    async def asked(*answers, allow=True, always=False, **options):
        project.model.play(*answers)
        questions = []
        async with project.open(interactive=True, **options) as session:
            async for event in session.stream("Go."):
                if isinstance(event, events.Question):
                    questions.append(event)
                    session.send(commands.Answer(event.call, allow, always=always))
        assert event.result.status == "done", event.result.error
        return questions

    return asked


@pytest.fixture
def serve():
    """Starts a web server on loopback. `respond` takes the handler, and gives a status, headers and a body."""
    servers = []

    def serve(respond=lambda request: (200, {}, b"from the host"), host="127.0.0.1"):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.hits.append(self.path)
                status, headers, body = respond(self)
                self.send_response(status)
                for name, value in {**headers, "content-length": len(body)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *ignored):
                pass

        servers.append(server := ThreadingHTTPServer((host, 0), Handler))
        server.hits, server.url = [], f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
