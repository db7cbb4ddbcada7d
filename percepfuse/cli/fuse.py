"""``percepfuse fuse``: from files of ratings to a folder with the fused table."""

import warnings
from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from .._messages import warn
from ..exceptions import IdWarning, MissingFeaturesWarning, SuspectValuesError
from ..io.features import read_features
from ..io.output import staged_folder
from ..io.tables import read_study
from ..names import name_key
from .fuse_images import BANK, image_features
from .options.common import split_list
from .pipeline import fuse_as_asked, output_names, report_into, write_fusion
from .summary import print_fusion, print_study

_LIST_OPTIONS = ("id", "rater", "columns", "missing")
_ARRAYS = (".npy", ".mat")


def run(args: Namespace) -> None:
    """Read, fuse and write; the output folder changes only if all of it succeeds."""
    paths = _study_paths(args.studies)
    options = {name: _reading_options(args, name, paths) for name in paths}
    feature_paths = _item_data_paths("features", args.features, paths)
    image_folders = _item_data_paths("images", args.images, paths)
    if image_folders and feature_paths:
        raise ValueError("Give either --images or --features, not both.")
    if args.bank and not image_folders:
        raise ValueError("--bank needs --images.")
    same: dict[str, list[str]] = {}
    for name, others in args.same:
        same.setdefault(name, []).extend(others)

    choices = {"suspects": args.suspects, "assume": args.assume, "min_r2": args.min_r2}
    names = (*output_names(args), *([BANK] if image_folders else []))

    with (
        staged_folder(args.output, inputs=[*paths.values(), *feature_paths.values()], names=names) as folder,
        warnings.catch_warnings(),
    ):
        sources = _read_studies(paths, options, image_folders)
        _check_targets(args.target, sources, same)
        if image_folders:
            features = image_features(image_folders, sources, args, folder)
            warnings.simplefilter("ignore", MissingFeaturesWarning)  # image_features has listed those items
        else:
            features = _read_features(feature_paths, options)
        try:
            kinds = dict(args.column_type)
            fusion = fuse_as_asked(sources, args, same=same, features=features, column_types=kinds, **choices)
        except SuspectValuesError as error:
            raise ValueError(error.explain("--suspects {}")) from error
        del sources, features  # frees memory for writing the tables
        write_fusion(folder, fusion)
        print_fusion(fusion)
        report_into(folder, fusion, args, target=dict(args.target), title="Fusion report")
    print(f"\nWrote {', '.join(names)} in {args.output}")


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
    if len(paths) < 2:
        raise ValueError("Fusing takes two or more studies.")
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


def _read_studies(
    paths: dict[str, Path], options: dict[str, dict[str, Any]], with_images: Collection[str | None]
) -> dict[str, Any]:
    studies = {}
    for name, path in paths.items():
        studies[name] = read_study(path, **options[name])
        print_study(name, path, studies[name])
        if not studies[name].id_columns and (name in with_images or None in with_images):
            raise ValueError(f"{name} has no ids to match the images to. Name the ids with --id.")
    if len(numbered := [name for name, study in studies.items() if not study.id_columns]) > 1:
        warn(
            f"{' and '.join(numbered)} have no ids, so their rows are matched by position. Name the ids with --id.",
            IdWarning,
        )
    return {name: study.table for name, study in studies.items()}


def _check_targets(targets: Sequence[tuple[str, Any]], sources: dict[str, Any], same: Collection[str]) -> None:
    """Catch a mistyped target before the fit."""
    known = {name_key(name) for names in (same, *sources.values()) for name in names}
    for name, _ in targets:
        if name_key(name) not in known:
            raise ValueError(f"--target names {name!r}, but no study has such a column of ratings.")


def _read_features(paths: dict[str | None, Path], options: dict[str, dict[str, Any]]) -> Any:
    features = {}
    for study, path in paths.items():
        # One column of ids is found under any name; several must be named as in the (first) study.
        ids = options[study or next(iter(options))]["id"] or []
        features[study] = read_features(path, id=ids if len(ids) > 1 and path.suffix.lower() not in _ARRAYS else None)
        n_rows, n_features = features[study].shape
        print(f"Read features from {path}: {n_rows:,} rows × {n_features:,} features")
    return features.get(None, features or None)
