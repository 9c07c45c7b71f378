"""The agent and the user each add lines that occur once. Whatever is rewound, each line of the user's must remain."""

import random

import pytest

from support.model import call, say, shell

NAMES = ("a.txt", "b.txt", "d/c.txt", "d/e/f.txt")


def lines_in(root):
    return {line for path in root.rglob("*.txt") for line in path.read_text().splitlines()}


class Game:
    def __init__(self, project, seed):
        self.project, self.random, self.count = project, random.Random(seed), 0
        self.users = set()

    def word(self, author):
        self.count += 1
        return f"{author}-{self.count}."

    def user_edits(self):
        path = self.project.root / self.random.choice(NAMES)
        lines = path.read_text().splitlines() if path.exists() else []
        lines.insert(self.random.randint(0, len(lines)), word := self.word("user"))
        self.users.add(word)
        self.project.write(path, "".join(f"{line}\n" for line in lines))

    def agent_step(self, request):
        if self.random.random() < 0.3:
            self.user_edits()
        name, other = self.random.sample(NAMES, 2)
        word, path = self.word("agent"), self.project.root / name
        line = self.random.choice([*(path.read_text().splitlines() if path.exists() else []), "none"])
        commands = (
            f"echo {word} >> {name}",
            f"sed -i '1i {word}' {name}",
            f"rm {name}",
            f"mv {name} {other}",
            "rm -r d",
        )
        return self.random.choice(
            [
                *(shell(f"mkdir -p d/e; {command}") for command in commands),
                call("write_file", path=name, content=f"{word}\n"),
                *[call("edit_file", path=name, old_text=line, new_text=f"{line}\n{word}")] * 3,
            ]
        )

    def crash(self):
        name, marker = self.random.choice(NAMES), f"pid-{self.count}"
        self.project.model.play(
            shell(f"mkdir -p d/e; echo {self.word('agent')} >> {name}; echo $$ > {marker}; sleep 30")
        )
        process = self.project.start("--session", "s", "Go.")
        self.project.pid(marker)
        process.kill()
        process.wait()


@pytest.mark.parametrize("seed", range(12))
async def test_no_line_of_the_users_is_lost(project, snapshot, quick, seed):
    game = Game(project, seed)
    for _ in range(12):
        game.user_edits()
    for _ in range(8):
        if game.random.random() < 0.2:
            game.crash()
            game.user_edits()
        async with project.open(session="s", verify="off") as session:
            project.model.play(*[game.agent_step] * game.random.randint(1, 4), say("Done."))
            assert (await session.run("Go.")).status == "done"
            if game.random.random() < 0.5:
                game.user_edits()
            if game.random.random() < 0.3:
                continue
            before, present = snapshot(project.root), lines_in(project.root) & game.users
            turn = game.random.randint(1, len((await session.invoke("history")).data))
            asked = {"turn": turn, "what": "files", "yes": True}
            outcome = await session.invoke("rewind", asked)
            if outcome.status != "ok":
                assert outcome.failure == "not_applied" and snapshot(project.root) == before
                assert (await session.invoke("rewind", asked | {"skip_conflicts": True})).status == "ok"
            elif turn == 1:
                assert game.users <= lines_in(project.root)
            assert present <= lines_in(project.root)
            if game.random.random() < 0.3:
                await session.invoke("redo")
                assert snapshot(project.root) == before
