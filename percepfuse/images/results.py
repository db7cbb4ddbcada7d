"""Telling the results of earlier commands from the user's own files, so that no command reads them unasked."""

from pathlib import Path

from ..names import IMAGE_ENDING

# A command's output folder is known by a table that the command always writes. These are the pictures that go with it.
_PICTURES: dict[str, tuple[str, ...]] = {
    "ncc.csv": ("*.inverted.png", "inversions.png", "atoms.png", "maps.png"),
    "strips.csv": ("strips.png", "strips-[0-9]*.png"),
    "fused.csv": (),
    "topics.csv": (),
}
_OTHER_RESULTS = ("*.csv", "*.html", "*.percepfuse")


def without_results(files: list[Path], folder: Path) -> list[Path]:
    """Return the `files` under a folder, less those that a command wrote.

    To name an output folder that holds no other image is to ask for its pictures, so those are kept.
    """
    tables = [path for path in files if path.name in _PICTURES]
    results = {
        path
        for table in tables
        for pattern in (*_PICTURES[table.name], *_OTHER_RESULTS)
        for path in table.parent.glob(pattern)
    }
    own = [path for path in files if path not in results]
    asked = any(table.parent == folder for table in tables) and not any(IMAGE_ENDING.search(path.name) for path in own)
    return files if asked else own
