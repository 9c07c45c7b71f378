"""Every address here is a server that the test starts. 127.0.0.2 stands for another host, reached by the proxy."""

import asyncio
import socket
import sys
import urllib.request

import pytest

from support.model import call, shell
from tiller import events
from tiller.workspace.sandbox import backends


def python(code):
    return shell(f"{sys.executable} - <<'END'\nimport os, socket, urllib.request\n{code}\nEND")


def fetch(url, times=1):
    return python(f"for _ in range({times}): print(urllib.request.urlopen('{url}').read().decode())")


async def test_there_is_no_network_until_it_is_approved_and_the_model_is_told_how(project, backend, serve):
    server = serve(host="127.0.0.2")
    (told,) = await project.results(fetch(server.url), sandbox=backend, session="s")
    assert server.hits == [] and "--allow 'network(127.0.0.2)'" in told
    assert '"allow":false' in project.journal("s").read_text()
    results = await project.results(fetch(server.url), sandbox=backend, permissions={"allow": ["network(127.0.0.2)"]})
    assert results == ["from the host\n"]


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2"])
async def test_a_service_on_the_host_or_another_host_takes_one_approval(project, backend, serve, asked, host):
    server = serve(host=host)
    assert len(await asked(fetch(server.url), allow=False, sandbox=backend)) == 1 and server.hits == []
    assert len(await asked(fetch(server.url, 3), fetch(server.url), always=True, sandbox=backend)) == 1
    assert await asked(fetch(server.url), sandbox=backend) == [] and len(server.hits) == 5


async def test_a_dev_server_inside_is_there_for_the_browser_and_for_later_commands(project, backend, asked):
    project.write("index.html", "from inside")
    server = "import http.server as h; s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)"
    browser = []

    def browse(request):
        url = f"http://localhost:{project.pid('port')}/"
        browser.append(urllib.request.urlopen(url).read())
        return fetch(url)

    start = shell(f'{sys.executable} -c "{server}; print(s.server_port); s.serve_forever()" > port', background=True)
    assert await asked(start, browse, sandbox=backend) == []
    assert browser == [b"from inside"] and project.model.results[1] == "from inside\n"


async def test_unix_sockets_inside_work_and_the_hosts_ask(project, backend, asked, tmp_path):
    with socket.socket(socket.AF_UNIX) as database:
        database.bind(path := str(tmp_path / "db"))
        database.listen()
        own = "s = socket.socket(1); s.bind(p := os.environ['TMPDIR'] + '/s'); s.listen(); "
        own += "socket.socket(1).connect(p); print('ok')"
        linked = f"os.symlink('{path}', 'link'); socket.socket(1).connect('link')"
        (question,) = await asked(python(own), python(linked), allow=False, sandbox=backend)
    assert question.arguments == {"target": path} and project.model.results[0] == "ok\n"
    assert "PermissionError" in project.model.results[1]


async def test_nothing_leaves_by_another_way_than_connect(project, backend):
    with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.create_server(("127.0.0.1", 0)) as tcp:
        udp.bind(("127.0.0.1", 0))
        with socket.socket(socket.AF_UNIX) as abstract:
            abstract.bind(name := f"\0tiller-test-{tcp.getsockname()[1]}")
            abstract.listen()
            results = await project.results(
                python(f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})"),
                python(f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {tcp.getsockname()})"),
                python(f"socket.socket(socket.AF_INET6).connect(('::ffff:127.0.0.1', {tcp.getsockname()[1]}))"),
                python(f"socket.socket(1).connect({name!r})"),
                sandbox=backend,
            )
    assert all("PermissionError" in result for result in results)


async def test_one_approval_covers_the_registries_that_the_user_configured(
    project, backend, serve, asked, user, monkeypatch
):
    npm, pip, other = serve(), serve(host="127.0.0.2"), serve()
    (user / ".npmrc").write_text(f"registry={npm.url}/\n")
    monkeypatch.setenv("PIP_INDEX_URL", f"{pip.url}/simple")
    project.write(".npmrc", f"registry={other.url}/\n")
    questions = await asked(fetch(npm.url), fetch(pip.url), fetch(other.url), sandbox=backend)
    assert [question.rules for question in questions] == [
        ["network(registries)"],
        [f"network(localhost:{other.server_port})"],
    ]
    assert len(npm.hits) == len(pip.hits) == 1


async def test_a_deny_rule_asks_no_one_and_the_proxy_serves_no_stranger(project, backend, serve, asked):
    server = serve(host="127.0.0.2")

    def stranger(request):
        port = int(request.results[0].rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(f"GET {server.url}/ HTTP/1.1\r\n\r\n".encode())
            assert b" 407 " in connection.recv(100)
        return fetch(server.url)

    assert await asked(shell("echo $http_proxy"), stranger, sandbox=backend, permissions={"deny": ["network(*)"]}) == []
    assert server.hits == [] and "network(*)" in project.model.results[1]


async def test_a_question_ends_with_its_command(project, backend, serve):
    command = fetch(serve().url)
    command.calls[0].arguments["timeout_ms"] = 2000
    await asyncio.wait_for(project.run(command, interactive=True, sandbox=backend), 30)
    assert [event.call for event in project.seen(events.Answered)] == [project.seen(events.Question)[0].call]


async def test_with_the_features_of_an_older_kernel(project, backend, serve, user, monkeypatch):
    monkeypatch.setattr(backends, "landlock_abi", lambda: 2)
    own = "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname()); print('ok')"
    inside, host, outside, _, stopped = await project.results(
        python(own),
        fetch(serve().url),
        shell("touch ~/x"),
        shell("setsid sleep 600 &"),
        call("cancel_job", job=1),
        sandbox=backend,
    )
    assert inside == "ok\n" and "refused localhost" in host and "Exit code" in outside and "cancelled" in stopped


@pytest.mark.parametrize("backend", ["landlock"], indirect=True)
async def test_inside_another_sandbox_it_allows_no_connection_and_says_so(project, backend):
    doctor = f"TILLER_HOME=$TMPDIR/home {sys.executable} -m tiller doctor --sandbox landlock"
    (report,) = await project.results(shell(doctor), sandbox=backend)
    assert "lets no connection be approved" in report
