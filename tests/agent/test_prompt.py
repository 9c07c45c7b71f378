import subprocess
import time

import tiller


async def test_instructions_come_from_home_and_from_the_repository_root_down(project):
    subprocess.run(["git", "init", "-qb", "trunk"], cwd=project.root, check=True)
    project.configure()
    (project.home / "AGENTS.md").write_text("Rule one.")
    (project.root.parent / "AGENTS.md").write_text("Outside the repository.")
    project.write("AGENTS.md", b"\xef\xbb\xbfRule two.\r\nMore.\r\n")
    project.write("CLAUDE.md", "Shadowed.")
    project.write("pkg/CLAUDE.md", "Rule three.".encode("utf-16"))
    project.write("pkg/app/agents.md", "Rule four.")
    project.write("other/AGENTS.md", "A sibling's.")
    async with tiller.Session(project.root / "pkg/app", base_url=project.model.url, model="m") as session:
        await session.run("Hi.")
    system = project.model.requests[0].body["messages"][0]["content"]
    expected = [
        str(project.root / "pkg/app"),
        time.strftime("%Y-"),
        "trunk",
        "Rule one.",
        "\nRule two.\nMore.",
        "three.",
        "four.",
    ]
    positions = [system.index(text) for text in expected]
    assert positions == sorted(positions) and not any(text in system for text in ("Outside", "Shadowed", "sibling"))


async def test_changed_instructions_arrive_as_news_and_the_system_prompt_stays(project):
    project.write("AGENTS.md", "Use tabs.")
    await project.run(session="s")
    project.write("AGENTS.md", "Use spaces.")
    await project.run(session="s")
    before, after = (request.body["messages"] for request in project.model.requests)
    assert after[0] == before[0] and "Use spaces." in after[-1]["content"]


async def test_an_instruction_file_cannot_link_to_the_users_other_files(project, tmp_path):
    (tmp_path / "credentials").write_text("made-up secret")
    (project.root / "AGENTS.md").symlink_to(tmp_path / "credentials")
    await project.run()
    assert "made-up secret" not in project.model.requests[0].text
