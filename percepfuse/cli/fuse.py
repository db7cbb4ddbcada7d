"""``percepfuse fuse``: from files of ratings to a folder with the fused table."""

import warnings
from argparse import Namespace
from collections.abc import Collection, Sequence
from typing import Any

from ..exceptions import MissingFeaturesWarning, SuspectValuesError
from ..fusion.chance import studies_apart
from ..io.output import staged_folder
from ..names import name_key
from .encoding import FEATURES, encoder_asked_for, stimuli_asked_for, write_encoded
from .fuse_images import BANK, image_features
from .options.common import split_list
from .pipeline import DENOISED, fuse_as_asked, output_names, report_into, write_denoised, write_fusion
from .reading import Inputs
from .summary import print_fusion


def run(args: Namespace) -> None:
    """Read, fuse and write; the output folder changes only if all of it succeeds."""
    inputs = Inputs.from_args(args)
    if args.bank and not inputs.images:
        raise ValueError("--bank needs --images.")
    encoder = encoder_asked_for(args, inputs)
    same: dict[str, list[str]] = {}
    for name, others in args.same:
        same.setdefault(name, []).extend(others)

    choices = {"suspects": args.suspects, "assume": args.assume, "min_r2": args.min_r2, "scales": dict(args.scale)}
    choices["apart"] = True if "" in args.apart else [name for text in args.apart for name in split_list(text)]
    names = (*output_names(args), *([FEATURES] if encoder else [BANK] if inputs.images else []))

    with (
        staged_folder(args.output, inputs=inputs.files, names=(*names, *DENOISED), command="fuse") as folder,
        warnings.catch_warnings(),
    ):
        sources = inputs.read_studies()
        tables = {name: study.means for name, study in sources.items()}
        _check_targets(args.target, tables, same)
        apart = studies_apart(choices["apart"], sources)
        if inputs.images:
            warnings.simplefilter("ignore", MissingFeaturesWarning)  # matching the images lists those items
        if encoder:
            features, choices["stimuli"] = encoder, stimuli_asked_for(args, inputs, tables, apart)
        elif inputs.images:
            features = image_features(inputs.images, tables, apart, args, folder)
        else:
            features = inputs.read_features()
        try:
            kinds = dict(args.column_type)
            fusion = fuse_as_asked(sources, args, same=same, features=features, column_types=kinds, **choices)
        except SuspectValuesError as error:
            raise ValueError(error.explain("--suspects {}")) from error
        del sources, tables, features  # frees memory for writing the tables
        write_encoded(folder, fusion)
        names += write_fusion(folder, fusion) + write_denoised(folder, fusion)
        print_fusion(fusion)
        report_into(folder, fusion, args, target=dict(args.target), title="Fusion report")
    print(f"\nWrote {', '.join(names)} in {args.output}")


def _check_targets(targets: Sequence[tuple[str, Any]], sources: dict[str, Any], same: Collection[str]) -> None:
    """Catch a mistyped target before the fit."""
    known = {name_key(name) for names in (same, *sources.values()) for name in names}
    for name, _ in targets:
        if name_key(name) not in known:
            raise ValueError(f"--target names {name!r}, but no study has such a column of ratings.")
