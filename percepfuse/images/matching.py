"""Matching the image files of a folder to item ids, as people name them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from .._messages import counted, listing, warn
from ..exceptions import UnmatchedImageWarning
from ..names import IMAGE_ENDING, JOINT
from .files import list_images

_LEADING_ZEROS = re.compile(r"(?<![0-9.])0+(?=[0-9])")
_MOST_NAMED = 20

_Key = Callable[[str], str]
_Files = Mapping[Path, str]  # each file's name below the folder


def match_images(
    folder: str | os.PathLike[str], items: Iterable[Hashable], *, n_threads: int | None = None
) -> dict[Hashable, Path]:
    """Find each item's image in a folder and its subfolders.

    An id names a file with or without its ending, and with or without the subfolders that it lies in. Items that are
    then left may take a file that is left if the names differ only in their endings, in folders before the name, in
    letter case or in leading zeros. The parts of an id of several columns are joined by ``/``, ``_`` or ``-``.

    A `SkippedFileWarning` names the files that cannot be read. An `UnmatchedImageWarning` names the items without an
    image, and another the images without an item.

    Parameters
    ----------
    folder : str or path-like
    items : iterable of ids
        Such as a table's index. Ids are compared by their text.
    n_threads : int, optional
        By default, all that are allowed.

    Returns
    -------
    dict of id to Path
        The items that have an image, in their order.

    Raises
    ------
    ValueError
        If no image matches, or if a match is ambiguous: ``1.jpg`` and ``1.png`` for the item ``1``.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name in ("007.pgm", "cat.PGM"):
    ...         _ = Path(folder, name).write_text("P2 2 1 255 0 255")
    ...     {item: path.name for item, path in match_images(folder, ["cat.pgm", "7"]).items()}
    {'cat.pgm': 'cat.PGM', '7': '007.pgm'}
    """
    folder = Path(folder)
    names = {item: _spellings(item) for item in items}
    roots = {_root(name) for spellings in names.values() for name in spellings}

    def may_matter(path: Path) -> bool:
        """A large folder's other images are never decoded."""
        return _root(_tidy(path.name)) in roots or not IMAGE_ENDING.search(path.name)

    paths = list_images(folder, check=may_matter, n_threads=n_threads)
    files = {path: _tidy(path.relative_to(folder).as_posix()) for path in paths}

    found = _settle(_named_exactly(names, files), files, folder)
    for key in (_stem, _stem_in_any_case, _stem_without_zeros):
        taken = set(found.values())
        left = {item: spellings for item, spellings in names.items() if item not in found}
        wanted = _named_loosely(left, {path: name for path, name in files.items() if path not in taken}, key)
        matches = _settle(wanted, files, folder)
        _refuse_sharing(matches, files, folder)
        found |= matches

    if not found:
        raise ValueError(
            f"No image in {folder} matches an item: the files are named like {_listing(list(files.values()), 3)}, "
            f"and the items like {_listing(list(names), 3)}. Name each file after its item's id."
        )
    if lacking := [item for item in names if item not in found]:
        message = f"There is no image in {folder} for {counted(len(lacking), 'item')}: {_listing(lacking)}."
        warn(message, UnmatchedImageWarning)
    taken = set(found.values())
    if spare := [name for path, name in files.items() if path not in taken]:
        message = f"There is no item for {counted(len(spare), 'image')} in {folder}: {_listing(spare)}."
        warn(message, UnmatchedImageWarning)
    return {item: found[item] for item in names if item in found}


def _tidy(name: str) -> str:
    """One form for accents (macOS decomposes them), for the slashes of a path and for the case of an ending."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/").strip().removeprefix("./")
    return IMAGE_ENDING.sub(lambda ending: ending[0].lower(), name)


def _spellings(item: Hashable) -> list[str]:
    """A table read from a file has the parts of an id already joined into one text."""
    own = [] if isinstance(item, tuple) else [str(item)]
    parts = item if isinstance(item, tuple) else str(item).split(JOINT)
    return list(dict.fromkeys(map(_tidy, [*own, *(joint.join(map(str, parts)) for joint in "/_-")])))


def _stem(name: str) -> str:
    return IMAGE_ENDING.sub("", name)


def _stem_in_any_case(name: str) -> str:
    return _stem(name).casefold()


def _stem_without_zeros(name: str) -> str:
    return _LEADING_ZEROS.sub("", _stem_in_any_case(name))


def _root(name: str) -> str:
    """What any two names that match have in common."""
    return _stem_without_zeros(name.rpartition("/")[2].partition(".")[0].strip())


def _tails(name: str) -> list[str]:
    """``a/b/c`` gives itself, ``b/c`` and ``c``."""
    parts = name.split("/")
    return ["/".join(parts[i:]) for i in range(len(parts))]


class _Index:
    """Files by their whole names below the folder, and by the tails of those names."""

    def __init__(self, files: _Files, keys: Sequence[_Key]) -> None:
        self.whole: dict[str, list[Path]] = defaultdict(list)
        self.tails: dict[str, list[Path]] = defaultdict(list)
        for path, name in files.items():
            for whole in dict.fromkeys(key(name) for key in keys):
                self.whole[whole].append(path)
                for tail in _tails(whole)[1:]:
                    self.tails[tail].append(path)

    def find(self, name: str) -> list[Path]:
        """A file that has the name is preferred to any in a subfolder."""
        return self.whole.get(name) or self.tails.get(name, [])


def _named_exactly(names: Mapping[Hashable, list[str]], files: _Files) -> dict[Hashable, list[Path]]:
    index = _Index(files, (str, _stem))
    return {item: [path for name in spellings for path in index.find(name)] for item, spellings in names.items()}


def _named_loosely(names: Mapping[Hashable, list[str]], files: _Files, key: _Key) -> dict[Hashable, list[Path]]:
    index = _Index(files, (key,))

    def find(name: str) -> list[Path]:
        return index.find(name) or next((index.whole[tail] for tail in _tails(name) if tail in index.whole), [])

    def find_any(spellings: list[str]) -> list[Path]:
        return [path for name in spellings for path in find(key(name))]

    return {item: find_any(spellings) for item, spellings in names.items()}


def _settle(wanted: Mapping[Hashable, list[Path]], files: _Files, folder: Path) -> dict[Hashable, Path]:
    """The one file of each item that has any."""
    if unclear := [item for item, paths in wanted.items() if len(set(paths)) > 1]:
        choices = [files[path] for path in dict.fromkeys(wanted[unclear[0]])]
        others = f", and it is the same for {counted(len(unclear) - 1, 'more item')}" if unclear[1:] else ""
        raise ValueError(
            f"Several images in {folder} could be item {unclear[0]!r} ({_listing(choices, 5)}){others}. "
            "Keep one file for each item, or put the ending or subfolder in the ids."
        )
    return {item: paths[0] for item, paths in wanted.items() if paths}


def _refuse_sharing(matches: Mapping[Hashable, Path], files: _Files, folder: Path) -> None:
    owners: dict[Path, Hashable] = {}
    for item, path in matches.items():
        if (first := owners.setdefault(path, item)) != item:
            raise ValueError(
                f"The image {files[path]!r} in {folder} could be item {first!r} or {item!r}. "
                "Name it exactly after its item's id."
            )


def _listing(things: Sequence[object], most: int = _MOST_NAMED) -> str:
    return listing(map(repr, things), len(things), most)
