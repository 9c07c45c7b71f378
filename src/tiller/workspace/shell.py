"""Runs commands through the spawner, and keeps those that outlive their call as jobs."""

import asyncio
import errno
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from tiller.protocol.errors import ToolError
from tiller.workspace.output import MAX_LOG_BYTES, Output

MAX_JOBS = 64
_FLOOD_PAUSE = 0.01
# No one is there to close an editor or a pager, or to type a password.
_UNATTENDED = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    **dict.fromkeys(("PAGER", "GIT_PAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
    "TERM": "dumb",
}


class Command:
    def __init__(self, number: int, text: str, output: Output, stdout: int, stdin: int | None) -> None:
        self.number, self.text, self.output = number, text, output
        self.pid: int | None = None
        self.exit_code: int | None = None  # the shell's; negative for a signal
        self.error: str | None = None
        self.job: int | None = None
        self.stopped = False
        self.released = asyncio.Event()  # the shell has ended, or the user will not wait for that
        self.gone = asyncio.Event()  # all that it started has ended
        self._stdout: int | None = stdout
        self._stdin = stdin
        self._loop = asyncio.get_running_loop()
        os.set_blocking(stdout, False)
        self._listen()

    @property
    def state(self) -> str:
        if not self.gone.is_set():
            return "running"
        return self.error or ("cancelled" if self.stopped else f"exited with code {self.exit_code}")

    async def send(self, text: str, close: bool) -> None:
        if self._stdin is None:
            raise ToolError(f"Job {self.job} takes no input: it has ended, or was not started with `background`.")
        data = memoryview(text.encode())
        try:
            async with asyncio.timeout(10):
                while data and self._stdin is not None:
                    try:
                        data = data[os.write(self._stdin, data) :]
                    except BlockingIOError:
                        await asyncio.sleep(0.01)
        except (BrokenPipeError, TimeoutError):
            raise ToolError(f"Job {self.job} is not reading its input; {len(data)} bytes were not sent.") from None
        if close:
            self._close_input()

    def drain(self) -> None:
        """Take what is in the pipe now, which no survivor can make endless."""
        if self._stdout is None:
            return
        try:
            data = os.read(self._stdout, 1 << 16 if self.exit_code is None else 1 << 20)
        except BlockingIOError:
            return
        if not data:
            self._close_output()
            return
        self.output.write(data)
        if self.job and self.output.total_bytes > MAX_LOG_BYTES:  # a flood must not keep a core busy for hours
            self._loop.remove_reader(self._stdout)
            self._loop.call_later(_FLOOD_PAUSE, self._listen)

    def finish(self) -> None:
        self.drain()
        self._close_output()
        self._close_input()
        self.released.set()
        self.gone.set()

    def _listen(self) -> None:
        if self._stdout is not None:
            self._loop.add_reader(self._stdout, self.drain)

    def _close_output(self) -> None:
        if self._stdout is not None:
            self._loop.remove_reader(self._stdout)
            os.close(self._stdout)
            self._stdout = None
            self.output.write(b"")

    def _close_input(self) -> None:
        if self._stdin is not None:
            os.close(self._stdin)
            self._stdin = None


class Shell:
    def __init__(self, root: Path, hidden_variables: Collection[str]) -> None:
        self.root = root
        self.jobs: dict[int, Command] = {}
        self.on_job_end: Callable[[Command], None] | None = None
        self._hidden = hidden_variables
        self._numbers = count(1)
        self._live: dict[int, Command] = {}
        self._spawner: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._reports = b""

    def start(self, text: str, output: Output, *, takes_input: bool = False) -> Command:
        if "\0" in text:
            raise ToolError("A command cannot hold a NUL character.")
        if takes_input and sum(not job.gone.is_set() for job in self.jobs.values()) >= MAX_JOBS:
            raise ToolError(f"{MAX_JOBS} jobs are running. Cancel one first.")
        self.prepare()
        stdout, theirs = os.pipe()
        their_input, stdin = os.pipe() if takes_input else (None, None)
        pipes = [theirs] if their_input is None else [theirs, their_input]
        if stdin is not None:
            os.set_blocking(stdin, False)
        number = next(self._numbers)
        self._send(("run", number, bytes(self.root), [self._bash, b"-c", text.encode()]), pipes)
        for pipe in pipes:
            os.close(pipe)
        command = self._live[number] = Command(number, text, output, stdout, stdin)
        return command

    def keep_as_job(self, command: Command) -> int:
        command.output.on_lines = None
        command.job = max(self.jobs, default=0) + 1
        self.jobs[command.job] = command
        for ended in [number for number, job in self.jobs.items() if job.gone.is_set()][:-MAX_JOBS]:
            del self.jobs[ended]
        return command.job

    @property
    def is_waited_for(self) -> bool:
        return any(command.job is None for command in self._live.values())

    def release_waiting(self) -> None:
        for command in self._live.values():
            command.released.set()

    def job(self, number: int) -> Command:
        if number not in self.jobs:
            raise ToolError(f"There is no job {number}. Jobs end when Tiller exits; list_jobs shows the present ones.")
        return self.jobs[number]

    async def stop(self, command: Command) -> None:
        """End the command and everything that it started."""
        if not command.gone.is_set():
            command.stopped = True
            self._send(("stop", command.number))
            await command.gone.wait()

    async def close(self) -> None:
        await asyncio.gather(*map(self.stop, list(self._live.values())))
        self._drop_spawner()

    def prepare(self) -> None:
        """Start the spawner, unless it runs already. Returns without waiting for it."""
        if self._spawner:
            return
        from shutil import which

        self._bash = os.fsencode(which("bash") or "/bin/sh")
        ours, theirs = socket.socketpair()
        argv = [sys.executable, "-I", "-S", str(Path(__file__).with_name("spawner.py"))]
        with theirs:
            quiet = subprocess.DEVNULL
            process = subprocess.Popen(
                argv, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
            )
        self._spawner, self._reports = (process, ours), b""
        asyncio.get_running_loop().add_reader(ours, self._receive, ours)
        environment = {name: value for name, value in os.environ.items() if name not in self._hidden} | _UNATTENDED
        self._send(("environment", {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}))

    def _send(self, request: tuple[Any, ...], pipes: Collection[int] = ()) -> None:
        assert self._spawner
        body = marshal.dumps(request)
        data, channel = len(body).to_bytes(4) + body, self._spawner[1]
        with suppress(ConnectionError):  # the reader finds that the spawner is gone
            sent = socket.send_fds(channel, [data], list(pipes)) if pipes else 0
            if sent < len(data):
                channel.sendall(data[sent:])

    def _receive(self, channel: socket.socket) -> None:
        data = b""
        with suppress(ConnectionError):
            data = channel.recv(1 << 16)
        if not data:
            self._drop_spawner()
            return
        *lines, self._reports = (self._reports + data).split(b"\n")
        for line in lines:
            word, number, value = line.split()
            self._on_report(word, self._live[int(number)], int(value))

    def _on_report(self, word: bytes, command: Command, value: int) -> None:
        if word == b"started":
            command.pid = value
            return
        if word == b"failed":
            command.error = self._why_not_started(value)
        elif word != b"gone":
            command.exit_code = value
        if word == b"survived":
            command.drain()
            command.released.set()
        else:
            self._finish(command)

    def _finish(self, command: Command) -> None:
        del self._live[command.number]
        command.finish()
        if command.job and not command.stopped and self.on_job_end:
            self.on_job_end(command)

    def _why_not_started(self, code: int) -> str:
        if not self.root.is_dir():
            return f"The working directory {self.root} no longer exists, so the command was not run."
        if code == errno.E2BIG:
            return "The command is too long to start. Write it to a script with write_file, and run that."
        return f"The command could not start: {os.strerror(code)}."

    def _drop_spawner(self) -> None:
        if not self._spawner:
            return
        (process, channel), self._spawner = self._spawner, None
        asyncio.get_running_loop().remove_reader(channel)
        channel.close()
        for command in list(self._live.values()):
            if command.pid:
                with suppress(OSError):
                    os.killpg(command.pid, signal.SIGKILL)
            command.error = "The process that runs commands was killed, and this command with it."
            self._finish(command)
        process.kill()
        process.wait()
