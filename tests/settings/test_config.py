import json
import subprocess

import pyjson5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.project import TILLER
from tiller.settings.json5_edit import with_value
from tiller.settings.load import load

KEY = "sk-made-up-0123456789abcd"


@pytest.fixture
def file(home):
    home.mkdir()
    return home / "config.json"


def test_init_writes_a_private_file_once(project, home):
    assert project.cli("init").returncode == 0
    file = home / "config.json"
    assert (file.stat().st_mode & 0o777, home.stat().st_mode & 0o777) == (0o600, 0o700)
    assert (load().config.reasoning_effort, load().config.thinking_budget, load().warnings) == ("medium", 8192, [])
    file.write_text("{main: 'mine'}")
    assert (project.cli("init").returncode, project.cli("init", "--if-missing").returncode) == (2, 0)
    assert file.read_text() == "{main: 'mine'}"


def test_a_fresh_config_stops_before_the_first_turn_and_names_the_file(project, home):
    project.cli("init")
    done = project.cli("run", "hello")
    assert done.returncode == 2 and str(home / "config.json") in done.stderr
    assert not (home / "sessions").exists()


def test_set_keeps_comments_and_layout(project, file):
    file.write_bytes(b"\xef\xbb\xbf// mine\r\n{\r\n\tmain: 'a', // why\r\n\t/* note */ lite: 'b' // last\r\n}\r\n")
    project.cli("config", "set", "main", "gpt-6-sol")
    project.cli("config", "set", "max_turns", "5")
    assert file.read_bytes() == (
        b'\xef\xbb\xbf// mine\r\n{\r\n\tmain: "gpt-6-sol", // why\r\n'
        b"\t/* note */ lite: 'b', // last\r\n"
        b'\t"max_turns": 5\r\n}\r\n'
    )


def test_a_tier_keeps_its_model_when_it_gains_an_endpoint(project, file):
    file.write_text("{lite: 'small'}")
    project.cli("config", "set", "lite.provider", "ollama")
    assert pyjson5.decode(file.read_text()) == {"lite": {"model": "small", "provider": "ollama"}}


def test_a_secret_comes_from_stdin_and_is_shown_masked(project, file):
    file.write_text(json.dumps({"provider": "openai", "proxy": f"http://me:{KEY}@proxy", "lite": {"api_key": KEY}}))
    saved = project.cli("config", "set", "api_key", "-", stdin=KEY + "\r\n")
    shown = project.cli("config", "show")
    assert load().config.api_key == KEY and KEY not in saved.stdout + shown.stdout + shown.stderr
    assert json.loads(shown.stdout)["api_key"] == "sk-…abcd"


def test_ten_processes_each_save_one_setting(file):
    file.write_text("{\n  // keep me\n}\n")
    savers = [subprocess.Popen([*TILLER, "config", "set", f"headers.h{n}", f"v{n}"]) for n in range(10)]
    assert [saver.wait() for saver in savers] == [0] * 10
    assert load().config.headers == {f"h{n}": f"v{n}" for n in range(10)} and "// keep me" in file.read_text()


@pytest.mark.parametrize("command", [["config", "set", "main", "x"], ["config", "show"], ["run", "hi"]])
def test_a_broken_file_is_reported_by_line_and_left_alone(project, file, command):
    file.write_text(broken := '{\n  // é\n  main: "a"\n  lite: "b",\n}\n')
    done = project.cli(*command)
    assert done.returncode == 2 and f"{file}, line 4" in done.stderr and file.read_text() == broken


def test_a_bad_value_is_refused_with_the_choices(project, file):
    done = project.cli("config", "set", "protocol", "smoke")
    assert done.returncode == 2 and "chat" in done.stderr and not file.exists()


def test_a_misspelt_setting_is_pointed_out(file):
    file.write_text("{apiKey: 'x'}")
    assert "Did you mean api_key?" in load().warnings[0]


def test_a_linked_config_stays_a_link(project, file, tmp_path):
    (tmp_path / "dotfiles.json").write_text("{}")
    file.symlink_to(tmp_path / "dotfiles.json")
    project.cli("config", "set", "main", "x")
    assert file.is_symlink() and load().config.main == "x"


def test_the_model_flag_is_never_saved(project, file):
    file.write_text(text := "{main: 'mine'}")
    assert project.headless("hi").returncode == 0 and file.read_text() == text


NAMES = st.sampled_from(["a", "b", "c d", "é"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text("x/*'\"{},:\\", max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
)


@given(st.dictionaries(NAMES, VALUES), st.lists(NAMES, min_size=1, max_size=3), VALUES, st.sampled_from([None, 2]))
def test_setting_a_value_changes_that_value_alone(data, path, value, indent):
    text = "// top }\n" + json.dumps(data, indent=indent).replace("\n", " // note, {\n")
    edited = with_value(text, path, value)
    inner = data
    for name in path[:-1]:
        inner[name] = inner[name] if isinstance(inner.get(name), dict) else {}
        inner = inner[name]
    inner[path[-1]] = value
    assert pyjson5.decode(edited) == data and edited.startswith("// top }\n")
