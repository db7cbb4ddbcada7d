"""Running the command line inside the test's process."""

import contextlib
import io
from pathlib import Path

from PIL import Image

from percepfuse.cli import main


def run(command):
    """The exit status, standard output and standard error."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
    return status, out.getvalue(), err.getvalue()


def write(folder, images, names=()):
    """Save images in a new folder, numbered once `names` run out."""
    Path(folder).mkdir()
    for i, image in enumerate(images):
        Image.fromarray(image).save(Path(folder, names[i] if i < len(names) else f"{i}.png"))


def listing():
    """All that is in and below the current folder."""
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}
