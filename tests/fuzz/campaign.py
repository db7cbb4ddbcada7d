"""Runs numbered attempts for a time, and keeps one input for each kind of fault, crashes and hangs included."""

import argparse
import faulthandler
import io
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

_SECONDS_AN_ATTEMPT = 10  # of processor time
_MEMORY = 4 << 30


def run(description, prepare):
    """`prepare(names)` returns `attempt(rng, folder)`, which writes a file there, uses it, and names the outcome.

    An exception from an attempt is a fault. Exits with status 1 if there was any.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="fuzz only these estimators or formats")
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--first", type=int, default=0, help="the number of the first attempt, which is also its seed")
    options = parser.parse_args()
    attempt = prepare(options.names)
    folder = Path(tempfile.mkdtemp(prefix="percepfuse-fuzz-"))
    forking = multiprocessing.get_context("fork")
    number = forking.RawValue("q", options.first)
    end = time.monotonic() + options.seconds
    while time.monotonic() < end:
        worker = forking.Process(target=_work, args=(attempt, number, end, folder))
        worker.start()
        worker.join()
        if worker.exitcode:
            kind = "no end" if worker.exitcode == -signal.SIGPROF else f"exit status {worker.exitcode}"
            _record(folder, number.value, kind, f"Attempt {number.value}: {kind}\n")
            number.value += 1
    for outcome, count in Counter((folder / "outcomes").read_text().splitlines()).most_common():
        print(f"{count:8,}  {outcome}")
    if any(folder.glob("attempt-*")):
        raise SystemExit(f"The inputs are in {folder}.")
    shutil.rmtree(folder)


def _work(attempt, number, end, folder):
    if "asan" not in os.environ.get("LD_PRELOAD", ""):  # which reserves terabytes of addresses
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    sys.stderr = io.StringIO()  # a saved model may ask for progress bars
    faulthandler.enable(2)
    faulthandler.register(signal.SIGPROF, 2, chain=True)
    warnings.simplefilter("ignore")
    seen = set()
    while time.monotonic() < end:
        shutil.rmtree(folder / "current", ignore_errors=True)
        (folder / "current").mkdir()
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_AN_ATTEMPT)
        try:
            _note(folder, attempt(np.random.default_rng(number.value), folder / "current"))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "percepfuse" in Path(frame.filename).parts[-3:-1]] or frames
            kind = f"{type(error).__name__} at {'/'.join(Path(ours[-1].filename).parts[-2:])}:{ours[-1].lineno}"
            story = " ".join([f"Attempt {number.value}: {kind}: {str(error)[:200]}", *getattr(error, "__notes__", [])])
            _record(folder, number.value, kind, None if kind in seen else f"{story}\n{traceback.format_exc()}")
            seen.add(kind)
        number.value += 1


def _note(folder, outcome):
    with (folder / "outcomes").open("a") as file:
        print(outcome, file=file)


def _record(folder, number, kind, story):
    _note(folder, f"FAULT {kind}")
    if story:
        print(story.splitlines()[0], flush=True)
        (folder / "current/story.txt").write_text(story)
        (folder / "current").rename(folder / f"attempt-{number}")


def pick(rng, options):
    return options[rng.integers(len(options))]


def damage(rng, content, pieces=(b"\0", b"\xff\xff\xff\x7f", b"\xff" * 8, b"\0\0\0\x80")):
    """Flip, overwrite, insert, repeat or drop a few bytes."""
    content = bytearray(content)
    for _ in range(rng.geometric(0.5)):
        at, length, piece = rng.integers(len(content) + 1), rng.geometric(0.1), pick(rng, pieces)
        match rng.integers(8):
            case 0 | 1 if at < len(content):
                content[at] ^= 1 << rng.integers(8)
            case 2 | 3:
                content[at : at + len(piece)] = piece
            case 4 | 5:
                content[at:at] = piece
            case 6:
                content[at:at] = content[at : at + length] * pick(rng, [1, 2, 300])
            case _:
                del content[at : at + length if rng.random() < 0.8 else None]
    return bytes(content)
