import pytest

from support.model import call


@pytest.fixture(autouse=True)
def tree(project):
    for name in ("a.py", "src/b.py", "src/deep/c.ts", "src/built.log", ".github/ci.yml", "vendor/d.py", ".git/config"):
        project.write(name, f"first\r\nneedle in {name}\r\n")
    project.write(".gitignore", "vendor/\n*.log\n")


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ({}, ".github/ci.yml .gitignore a.py src/b.py src/deep/c.ts"),
        ({"glob": "*.py"}, "a.py src/b.py"),
        ({"glob": "src/**"}, "src/b.py src/deep/c.ts"),
        ({"glob": "src/*.{py,ts}"}, "src/b.py"),
        ({"path": "src", "glob": "deep/*"}, "src/deep/c.ts"),
        ({"path": "vendor"}, "vendor/d.py"),
    ],
)
async def test_listing_honours_ignore_files_and_globs(project, arguments, names):
    assert (await project.results(call("list_files", **arguments)))[0].split() == names.split()


async def test_a_large_tree_is_summed_up(project):
    for n in range(400):
        project.write(f"many/{n}.txt", "")
    (listing,) = await project.results(call("list_files"))
    assert "many/ (400 files)" in listing and "a.py" in listing


async def test_searching(project):
    found, none, broken, flag = await project.results(
        call("search_content", pattern=r"needle.*py$", glob="*.py"),
        call("search_content", pattern="haystack"),
        call("search_content", pattern="("),
        call("search_content", pattern="--version"),
    )
    assert found == "a.py:2:needle in a.py\nsrc/b.py:2:needle in src/b.py"
    assert none == flag == "No matches." and "unclosed group" in broken


async def test_a_flood_of_matches_is_bounded(project):
    project.write("big.txt", "match\n" * 500_000)
    (found,) = await project.results(call("search_content", pattern="match"))
    assert len(found.splitlines()) == 201 and "Stopped after 200" in found
