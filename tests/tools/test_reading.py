import base64
import io
import os
import random
import re
import tracemalloc

import pytest
from PIL import Image

from support.model import HttpError, call, together
from tiller import events


def read(path, **more):
    return call("read_file", path=path, **more)


def sent_images(request):
    found = re.findall(r'(?:base64,|"data":")([\w+/=]+)', request.text)
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


async def test_a_long_file_is_paged(project):
    project.write("f", "".join(f"line {n}\n" for n in range(1, 5001)))
    first, middle, past = await project.results(read("f"), read("f", offset="4000", limit=2), read("f", offset=9000))
    assert first.endswith("line 2000\n\n[Lines 1-2,000 of 5,000. Go on with offset=2001.]")
    assert middle.startswith("line 4000\nline 4001\n\n[") and "has 5,000 lines" in past


async def test_a_500_mb_log_is_read_in_bounded_memory(project):
    with (project.root / "log").open("wb") as log:
        for _ in range(500):
            log.write((b"x" * 999 + b"\n") * 1000)
        log.write(b"the end\n")
    tracemalloc.start()
    start, end = await project.results(read("log"), read("log", offset=500_001))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    (project.root / "log").unlink()
    assert "Go on with offset=41" in start and end == "the end\n" and peak < 20 << 20


async def test_a_5_mb_line_is_paged_by_column(project):
    project.write("f", "a" * 5_000_000 + "Z\nnext\n")
    start, end = await project.results(read("f"), read("f", column=5_000_000))
    assert len(start) < 41_000 and "offset=1 and column=40001" in start and end == "aZ\nnext\n"


async def test_what_is_not_text_is_named_plainly(project):
    project.write("binary", random.Random(0).randbytes(5000))
    project.write("empty", "")
    os.mkfifo(project.root / "fifo")
    assert await project.results(together(*map(read, ["binary", "empty", "fifo", "/dev/zero", "."]))) == [
        "binary is a binary file of 5,000 bytes.",
        "empty is empty.",
        "fifo is a named pipe, not a file.",
        "/dev/zero is a device, not a file.",
        ". is a folder; list_files shows what is in it.",
    ]


async def test_a_very_wide_image_is_shrunk_and_an_empty_one_refused(project, protocol):
    Image.new("RGB", (9000, 10), "red").save(project.root / "wide.png")
    project.write("empty.png", "")
    wide, empty = await project.results(
        together(call("read_image", path="wide.png"), read("empty.png")), protocol=protocol
    )
    assert "9000x10" in wide and "empty" in empty
    assert [image.size for image in sent_images(project.model.requests[-1])] == [(1568, 2)]


async def test_twenty_large_images_fit_one_request(project):
    Image.frombytes("RGB", (2000, 1700), random.Random(0).randbytes(2000 * 1700 * 3)).save(project.root / "noise.jpg")
    await project.results(together(*(call("read_image", path="noise.jpg") for _ in range(20))))
    request = project.model.requests[-1]
    assert len(sent_images(request)) == 20 and len(request.raw) < 15_000_000


@pytest.mark.parametrize("refusal", [HttpError(400, "Could not process image"), HttpError(400, "bad request")])
async def test_an_image_that_the_provider_rejects_becomes_a_note_for_good(project, refusal):
    Image.new("RGB", (8, 8)).save(project.root / "a.png")
    (result,) = await project.results(call("read_image", path="a.png"), refusal, session="s")
    await project.results(session="s")
    assert "refused" in result and not sent_images(project.model.requests[-1])
    assert "refused" in project.seen(events.Notice)[0].text


async def test_an_image_is_kept_if_the_refusal_had_another_cause(project):
    Image.new("RGB", (8, 8)).save(project.root / "a.png")
    failed = await project.run(read("a.png"), *[HttpError(404, "no such model")] * 2, session="s")
    await project.results(session="s")
    assert "no such model" in failed.error and sent_images(project.model.requests[-1])


async def test_images_are_left_out_for_a_model_that_cannot_see(project):
    Image.new("RGB", (8, 8)).save(project.root / "a.png")
    await project.results(read("a.png"), session="s")
    (result,) = await project.results(session="s", vision=False)
    assert "cannot see" in result and not sent_images(project.model.requests[-1])
