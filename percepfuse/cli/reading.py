"""Reading the studies, and their items' features, as the options of a command ask."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._messages import warn
from ..exceptions import IdWarning
from ..io.features import read_features
from ..io.tables import read_study
from .options.common import split_list
from .summary import print_study

_LIST_OPTIONS = ("id", "rater", "columns", "missing")
_ARRAYS = (".npy", ".mat")


@dataclass(frozen=True)
class Inputs:
    """The files that a command is to read. In `features` and `images`, the key None stands for all studies."""

    studies: dict[str, Path]
    options: dict[str, dict[str, Any]]  # each study's arguments to `read_study`
    features: dict[str | None, Path]
    images: dict[str | None, Path]

    @classmethod
    def from_args(cls, args: Namespace) -> "Inputs":
        """Check ``args.studies`` and the options that `add_reading_options` adds. Nothing is read yet."""
        paths = _study_paths(args.studies)
        options = {name: _reading_options(args, name, paths) for name in paths}
        features = _item_data_paths("features", args.features, paths)
        images = _item_data_paths("images", args.images, paths)
        if images and features:
            raise ValueError("Give either --images or --features, not both.")
        return cls(paths, options, features, images)

    @property
    def files(self) -> list[Path]:
        """The files that the output must not replace."""
        return [*self.studies.values(), *self.features.values()]

    def read_studies(self) -> dict[str, Any]:
        """Read each study, and print what was taken from it."""
        studies = {}
        for name, path in self.studies.items():
            studies[name] = read_study(path, **self.options[name])
            print_study(name, path, studies[name])
            if not studies[name].id_columns and (name in self.images or None in self.images):
                raise ValueError(f"{name} has no ids to match the images to. Name the ids with --id.")
        if len(numbered := [name for name, study in studies.items() if not study.id_columns]) > 1:
            warn(
                f"{' and '.join(numbered)} have no ids, so their rows are matched by position. Name the ids with --id.",
                IdWarning,
            )
        return {name: study.table for name, study in studies.items()}

    def read_features(self) -> Any:
        """Read the features, in the form that `fuse` takes: one table for all items, one for each study, or None."""
        features = {}
        for study, path in self.features.items():
            # One column of ids is found under any name; several must be named as in the (first) study.
            ids = self.options[study or next(iter(self.options))]["id"] or []
            several = len(ids) > 1 and path.suffix.lower() not in _ARRAYS
            features[study] = read_features(path, id=ids if several else None)
            n_rows, n_features = features[study].shape
            print(f"Read features from {path}: {n_rows:,} rows × {n_features:,} features")
        return features.get(None, features or None)


def _study_paths(words: Sequence[str]) -> dict[str, Path]:
    """Each study's file, under the name before its ``=``, or else the file's own."""
    paths: dict[str, Path] = {}
    for word in words:
        name, equals, path = word.partition("=")
        if not equals or Path(word).exists():
            name, path = Path(word).stem, word
        if not name or not path:
            raise ValueError(f"Expected FILE or STUDY=FILE, not {word!r}.")
        if name in paths:
            raise ValueError(f"Two studies are called {name}; name them apart with STUDY=FILE.")
        paths[name] = Path(path).expanduser()
    return paths


def _by_study(option: str, words: Sequence[str], studies: Collection[str]) -> dict[str | None, list[str]]:
    """Sort an option's values by the study that they name, or under None if they are for all."""
    values: dict[str | None, list[str]] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if equals and name in studies:
            values.setdefault(name, []).append(value)
        elif equals and not (option in ("features", "images") and Path(word).exists()):
            raise ValueError(f"--{option} names the study {name!r}, but the studies are {', '.join(studies)}.")
        else:
            values.setdefault(None, []).append(word)
    if option not in _LIST_OPTIONS and any(len(given) > 1 for given in values.values()):
        raise ValueError(f"--{option} is given twice for the same study.")
    return values


def _reading_options(args: Namespace, study: str, paths: dict[str, Path]) -> dict[str, Any]:
    """The arguments of `read_study` for one study, whose own options replace those for all."""
    options: dict[str, Any] = {}
    for option in _LIST_OPTIONS:
        values = _by_study(option, getattr(args, option), paths)
        options[option] = [
            part for text in values.get(study, values.get(None, [])) for part in split_list(text)
        ] or None
    sheets = _by_study("sheet", args.sheet, paths)
    for_all = sheets.get(None) if paths[study].suffix.lower().startswith(".xls") else None
    sheet = sheets.get(study, for_all)
    options["sheet"] = sheet[0] if sheet else None
    return options


def _item_data_paths(option: str, words: Sequence[str], studies: Collection[str]) -> dict[str | None, Path]:
    paths = {study: Path(path).expanduser() for study, (path,) in _by_study(option, words, studies).items()}
    if None in paths and len(paths) > 1:
        value = "FILE" if option == "features" else "DIR"
        raise ValueError(f"Give --{option} either once for all items, or as STUDY={value} for each study.")
    return paths
