import json
import os

import pytest

from support.model import call, shell, together
from tiller import events


def edit(old, new, path="f", **more):
    return call("edit_file", path=path, old_text=old, new_text=new, **more)


def write(content, path="f"):
    return call("write_file", path=path, content=content)


def read(path="f", **more):
    return call("read_file", path=path, **more)


@pytest.mark.parametrize(
    ("encoding", "rest"),
    [
        ("utf-8", "plain"),
        ("utf-8-sig", "café"),
        ("latin-1", "café"),
        ("gbk", "# 中文注释"),
        ("shift_jis", "# 日本語の表示"),
        ("utf-16", "café 😀"),
        ("utf-16-le", "plain text"),
        ("utf-32", "café"),
    ],
)
async def test_an_edit_keeps_the_encoding_the_bom_and_the_line_endings(project, encoding, rest):
    project.write("f", f"a=1\r\n{rest}\r\n".encode(encoding))
    shown, _ = await project.results(read(), edit("a=1\n", "a=2\nb=3\n"))
    assert shown.startswith(f"a=1\n{rest}\n")
    assert project.read("f") == f"a=2\r\nb=3\r\n{rest}\r\n".encode(encoding)


@pytest.mark.parametrize(("encoding", "text", "new"), [("latin-1", "café", "thé"), ("gbk", "中文注释", "你好")])
async def test_text_that_the_encoding_holds_is_written_and_other_text_refused(project, encoding, text, new):
    project.write("f", f"a=1\n{text}\n".encode(encoding))
    refused, _ = await project.results(edit("a=1", "a=😀"), edit(text, new))
    assert "cannot hold '😀'" in refused and project.read("f") == f"a=1\n{new}\n".encode(encoding)


async def test_a_stray_byte_in_utf8_survives(project):
    project.write("f", "naïve café\n".encode() + b"\xff\n")
    await project.results(edit("café", "thé"))
    assert project.read("f") == "naïve thé\n".encode() + b"\xff\n"


async def test_a_link_stays_a_link_and_the_file_keeps_mode_owner_and_attributes(project):
    script = project.write("run.sh", "echo 1\n")
    script.chmod(0o755)
    (project.root / "f").symlink_to("run.sh")
    os.setxattr(script, "user.origin", b"here")
    if os.geteuid() == 0:
        os.chown(script, 1234, 4321)
    before = script.stat()
    await project.results(edit("1", "2"), read(), write("echo 3\n"))
    after = script.stat()
    assert (project.root / "f").is_symlink() and project.read("run.sh") == b"echo 3\n"
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert os.getxattr(script, "user.origin") == b"here" and sorted(os.listdir(project.root)) == ["f", "run.sh"]


async def test_hard_links_stay_joined(project):
    os.link(project.write("f", "a long first version\n"), project.root / "twin")
    await project.results(edit("a long first", "second"))
    assert project.read("twin") == b"second version\n" and (project.root / "f").samefile(project.root / "twin")


async def test_a_new_file_gets_its_folders_and_reports_a_diff(project):
    assert await project.results(write("one\n", "a/b/f")) == ["Created a/b/f."]
    assert project.read("a/b/f") == b"one\n" and project.seen(events.ToolFinished)[0].diff == "@@ -0,0 +1,1 @@\n+one"


async def test_overwriting_needs_a_read_of_all_of_the_file(project):
    project.write("f", "1\n2\n3\n")
    results = await project.results(write("x"), edit("3", "4"), read(limit=2), write("y"), read(offset=3), write("z"))
    assert "have not read it" in results[0] and "from line 3" in results[3] and project.read("f") == b"z"


async def test_overwriting_what_the_user_changed_is_refused_with_the_change(project):
    path = project.write("f", "mine\n")

    def append_then_write(request):
        path.write_text("mine\nthe user's line\n")
        return write("new\n")

    _, refusal = await project.results(read(), append_then_write)
    assert "+the user's line" in refusal and project.read("f") == b"mine\nthe user's line\n"


async def test_neither_a_touch_nor_an_own_edit_nor_a_restart_needs_a_new_read(project):
    project.write("f", b"\xef\xbb\xbfa\r\n")
    await project.results(read(), shell("touch f"), edit("a", "b"), session="s")
    await project.results(write("c\nd\n"), session="s")
    assert project.read("f") == b"\xef\xbb\xbfc\r\nd\r\n"


async def test_a_wrong_path_suggests_the_nearest(project):
    project.write("src/app/helpers.py", "")
    results = await project.results(edit("a", "b", "helpers.py"), read("src/app/helper.py"), read("src/ap"))
    assert [result.rpartition("mean ")[2] for result in results] == ["src/app/helpers.py?"] * 2 + ["src/app?"]


async def test_what_is_not_a_text_file_is_left_alone(project):
    os.mkfifo(project.root / "pipe")
    project.write("f", bytes(range(256)))
    results = await project.results(together(write("x", "pipe"), edit("a", "b"), write("x", "."), write("x", "f/g")))
    assert [word in result for word, result in zip(["pipe", "binary", "folder", "Cannot"], results, strict=True)] == [
        True
    ] * 4


NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "id": "a", "metadata": {"tags": ["é"]}, "source": "# Title"},
        {
            "cell_type": "code",
            "id": "b",
            "execution_count": 1,
            "metadata": {"weight": 1.10},
            "outputs": [{"output_type": "stream", "name": "stdout", "text": ["hello\n"]}],
            "source": ["x = 1\n", 'print("hello")'],
        },
    ],
    "metadata": {"kernelspec": {"name": "python3"}},
    "nbformat": 4,
    "nbformat_minor": 5,
}


async def test_a_notebook_is_edited_with_the_text_that_was_shown(project):
    project.write("n.ipynb", text := json.dumps(NOTEBOOK, indent=1) + "\n")
    old = 'x = 1\nprint("hello")'
    shown, _ = await project.results(read("n.ipynb"), edit(old, 'x = 2\nprint("bye")', "n.ipynb"))
    assert f"{old}\n# %% output\nhello\n" in shown
    assert project.read("n.ipynb").decode() == text.replace("x = 1", "x = 2").replace('\\"hello', '\\"bye')


async def test_cells_can_be_added_and_removed(project):
    project.write("n.ipynb", json.dumps(NOTEBOOK, indent=1))
    await project.results(edit("# %% cell 1: markdown\n# Title", "# %% cell new: code\nimport os\n\ny = 2", "n.ipynb"))
    added, kept = json.loads(project.read("n.ipynb"))["cells"]
    assert (added["source"], added["outputs"], kept) == (["import os\n", "\n", "y = 2"], [], NOTEBOOK["cells"][1])


async def test_a_notebook_is_not_overwritten_with_its_shown_text(project):
    project.write("n.ipynb", text := json.dumps(NOTEBOOK))
    await project.results(read("n.ipynb"), write("# %% cell 1: code\nx", "n.ipynb"))
    assert project.read("n.ipynb").decode() == text


@pytest.mark.parametrize(
    ("old", "new", "sources"),
    [
        ("code", "status", ["# Title", "status = 1", "print(status)"]),
        ("1", "2", ["# Title", "code = 2", "print(code)"]),
        ("code = 1\n", "code = 2", ["# Title", "code = 2", "print(code)"]),
        ("code = 1", "", ["# Title", "", "print(code)"]),
        ("# Title", "# Title\n", ["# Title\n", "code = 1", "print(code)"]),
    ],
)
async def test_an_edit_of_a_cells_text_cannot_touch_the_lines_between_cells(project, old, new, sources):
    cells = [{"cell_type": "code", "source": source} for source in ("# Title", "code = 1", "print(code)")]
    project.write("n.ipynb", json.dumps({"cells": cells}))
    await project.results(edit(old, new, "n.ipynb", replace_all=True))
    assert [cell["source"] for cell in json.loads(project.read("n.ipynb"))["cells"]] == sources


@pytest.mark.parametrize(
    ("encoding", "text", "new"),
    [
        *(
            ("cp1252", text, "é ñ für £")
            for text in ("# © 2020 Acme", "# Größe", 'price = "£5"', "café é ñ", "“a” – b")
        ),
        ("cp1251", "# привет мир", "да"),
        ("cp949", "# 안녕하세요", "네"),
        ("big5", "# 繁體中文註解", "好"),
    ],
)
async def test_new_text_is_written_in_the_files_own_code_page(project, encoding, text, new):
    project.write("f", f"a=1\n{text}\n".encode(encoding) + b"more = 'plain code'\n" * 180)
    await project.results(edit("a=1", new))
    assert project.read("f").startswith(f"{new}\n{text}\n".encode(encoding))


async def test_neither_a_read_in_the_same_reply_nor_the_end_of_a_line_counts_as_seen(project):
    project.write("f", "text\n")
    project.write("long", "x" * 1000)
    await project.results(together(read(), write("blind")), read("long", column=999), write("blind", "long"))
    assert (project.read("f"), project.read("long")) == (b"text\n", b"x" * 1000)
