"""Everyday work never asks, and what needs the user's credentials asks once."""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from support.model import shell

PROJECT = {
    "test_sum.py": "def test_sum(tmp_path):\n    (tmp_path / 'f').write_text('x')\n    assert 1 + 1 == 2\n",
    "package.json": '{"name": "p", "version": "1.0.0", "scripts": {"test": "node test.js"}}',
    "test.js": "const s = require('http').createServer((q, r) => r.end('served')).listen(0, async () => {"
    "console.log(await (await fetch('http://localhost:' + s.address().port)).text()); process.exit() })",
    "Cargo.toml": '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "#[test]\nfn sums() { assert_eq!(1 + 1, 2) }\n",
    "Makefile": "check: hello\n\t./hello\nhello: hello.c\n",
    "hello.c": '#include <stdio.h>\nint main(void) { puts("compiled"); }\n',
}
WORK = {
    f"{sys.executable} -m pytest -q -p no:asyncio test_sum.py": "1 passed",
    "npm test": "served",
    "cargo test": "1 passed",
    "make": "compiled",
    "git add test_sum.py && git commit -m second": "1 file changed",
}


@pytest.mark.parametrize("who", ["as it is", "without root"])
@pytest.mark.parametrize("command", WORK)
def test_everyday_work_needs_no_approval(project, backend, repository, command, who):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command.split()[0]}")
    if who == "without root" and os.geteuid():
        pytest.skip("this is an ordinary user already")
    for name, text in PROJECT.items():
        project.write(name, text)
    project.model.play(shell(f"id -u; {command}"))
    # A user namespace gives an id without any capability, which can still reach this Python.
    demoted = ["unshare", "--map-user=1000", "--map-group=1000"] * (who == "without root")
    subprocess.run([*demoted, *project.command("--sandbox", backend, "Go.")], cwd=repository, input=b"", check=True)
    (result,) = project.model.results
    assert (
        WORK[command] in result and "Exit code" not in result and "sandbox" not in result.replace(str(repository), "")
    )
    assert result.startswith("1000\n" if demoted else f"{os.geteuid()}\n")


async def test_a_push_takes_one_approval(project, backend, repository, user, serve, asked, tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "remote.git"], check=True)

    def git_over_http(request):
        if request.headers["authorization"] != "Basic " + base64.b64encode(b"me:made-up-password").decode():
            return 401, {"www-authenticate": 'Basic realm="git"'}, b""
        path, _, query = request.path.partition("?")
        env = {"GIT_PROJECT_ROOT": tmp_path, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me", "PATH_INFO": path}
        env |= {
            "QUERY_STRING": query,
            "REQUEST_METHOD": request.command,
            "CONTENT_TYPE": request.headers["content-type"] or "",
        }
        body = request.rfile.read(int(request.headers["content-length"] or 0))
        reply = subprocess.run(["git", "http-backend"], input=body, env=os.environ | env, capture_output=True).stdout
        head, _, body = reply.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().split("\r\n")), body

    subprocess.run(
        ["git", "remote", "add", "origin", f"{serve(git_over_http).url}/remote.git"], cwd=repository, check=True
    )
    (user / ".netrc").write_text("machine 127.0.0.1 login me password made-up-password\n")
    (question,) = await asked(shell("git push -u origin main"), shell("git status -sb"), sandbox=backend)
    pushed = subprocess.run(["git", "log", "--format=%s"], cwd=tmp_path / "remote.git", capture_output=True).stdout
    assert (
        question.rules == ["unsandboxed(git push *)"]
        and pushed == b"first\n"
        and "origin/main" in project.model.results[1]
    )


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.parametrize("private", [True, False])
async def test_an_install_takes_one_approval(project, backend, user, serve, asked, private):
    manifest = json.dumps({"name": "thing", "version": "1.0.0"}).encode()
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        (entry := tarfile.TarInfo("package/package.json")).size = len(manifest)
        archive.addfile(entry, io.BytesIO(manifest))

    def registry(request):
        if private and request.headers["authorization"] != "Bearer made-up-token":
            return 401, {}, b"{}"
        version = json.loads(manifest) | {"dist": {"tarball": f"{server.url}/thing.tgz"}}
        listing = {"name": "thing", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        return 200, {}, packed.getvalue() if request.path.endswith(".tgz") else json.dumps(listing).encode()

    server = serve(registry)
    settings = f"registry={server.url}/\naudit=false\nupdate-notifier=false\nfetch-retries=0\n"
    (user / ".npmrc").write_text(settings + f"{server.url[5:]}/:_authToken=made-up-token\n" * private)
    project.write("package.json", "{}")

    def as_told(request):
        return shell("npm install thing", unsandboxed=True) if "user's login" in request.results[0] else shell("true")

    (question,) = await asked(shell("npm install thing"), as_told, sandbox=backend)
    assert question.rules == ["unsandboxed(npm install *)" if private else "network(registries)"]
    assert project.read("node_modules/thing/package.json") == manifest
