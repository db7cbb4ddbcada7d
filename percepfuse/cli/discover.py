"""``percepfuse discover``: from a folder of images to topics, a ranking, boxes and a page."""

from argparse import Namespace

import numpy as np

from .._messages import warn
from .._optional import require
from ..exceptions import WeakResultWarning
from ..features.words.regions import Regions
from ..images.files import list_images
from ..io.models import save
from ..io.output import staged_folder, write_table
from ..plot.pages.discovery import MODEL_NAMES, write_discovery_page
from ..plot.topics import best_images
from ..topics.base import check_topic
from ..topics.discovery import Discovery
from ..topics.selection import joint_weight
from ..topics.tsi.estimator import TsiPLSA
from .running import MODEL, printable, running, saved_model

OUTPUTS = ("topics.csv", "words.csv", "ranking.csv", "boxes.csv", MODEL, "report.html")
_HITS = 5
_WEAK_AREA = 0.65


def run(args: Namespace) -> None:
    """Read, fit or apply, and write; the output folder changes only if all of it succeeds."""
    pandas = require("pandas")
    notes: list[str] = []

    def note(text: str) -> None:
        notes.append(text)
        print(text)

    found = _prepare(args)
    paths = list_images(args.images, n_threads=args.threads)
    limit = args.hits or _HITS
    searches = [list_images(folder, limit=limit, n_threads=args.threads) for folder in args.validation]
    background = list_images(args.background, n_threads=args.threads) if args.background else []
    inputs = [*paths, *(path for hits in searches for path in hits), *background, *filter(None, [args.apply])]
    print(f"Found {len(paths):,} image{'s' * (len(paths) > 1)} in {args.images}")

    with staged_folder(args.output, inputs=inputs, names=OUTPUTS, command="discover") as folder:
        if args.apply:
            regions = found.words_.transform(paths)
            weights = found.transform(regions)
            note(f"Applied the {MODEL_NAMES[found.model]} model in {args.apply.name}, and learnt nothing new.")
        else:
            if len(paths) < 2:
                raise ValueError(f"Finding categories takes several images, and {args.images} has one.")
            regions, weights = found.fit(paths).regions_, found.weights_
            note(f"Learnt {found.n_topics} {MODEL_NAMES[found.model]} topics from the images, without labels.")
        if searches:
            found.validate(searches, background, n_hits=limit, max_topics=args.max_topics)
            n_hits = sum(map(len, searches))
            note(f"Validated on {n_hits:,} hits against {len(background):,} background images.")
        elif args.choose:
            found.choose(*args.choose)
        note(_verdict(found, weights))

        names = [printable(path.relative_to(args.images).as_posix()) for path in paths]
        for name, columns in _tables(found, regions, weights).items():
            table = pandas.DataFrame(columns, pandas.Index(names, name="id"))
            write_table(table.sort_values("rank") if "rank" in table else table.dropna(), folder / name)
        save(found, folder / MODEL)
        write_discovery_page(folder / "report.html", found, paths, names, regions, weights, notes)
    print(f"\nWrote {', '.join(OUTPUTS)} in {args.output}")


def _prepare(args: Namespace) -> Discovery:
    """A new model, or the saved one, set to run as the options ask."""
    if args.apply:
        found = saved_model(args.apply, Discovery, "discover")
        for part in (found, found.words_, found.model_):
            part.set_params(**running(args))
    else:
        given = {"model": args.model, "n_topics": args.topics, "n_words": args.words}
        found = Discovery(random_state=args.seed).set_params(**running(args), **{k: v for k, v in given.items() if v})
    for topic in args.choose:
        check_topic(topic, found.n_topics)
    return found


def _verdict(found: Discovery, weights: np.ndarray) -> str:
    if not found.topics_:
        return "No topic is chosen (see --validation and --choose), so each image is listed under its strongest."
    basis = ""
    if found.validation_:
        area = found.validation_.area
        basis = f", with a validation AUC of {area:.2f}"
        if area < _WEAK_AREA:
            warn(f"No topic tells the hits from the background well: the AUC is {area:.2f}.", WeakResultWarning)
    if len(found.topics_) == weights.shape[1]:
        warn("Every topic is chosen, so each image has a weight of 1 and the ranking is void.", WeakResultWarning)
    elif not np.isin(found.weights_.argmax(axis=1), found.topics_).any():
        warn("No training image is strongest in a chosen topic, so the ranking may be void.", WeakResultWarning)
    n_matches = np.count_nonzero(joint_weight(weights, found.topics_) > found.threshold_)
    return (
        f"Chose topic{'s' * (len(found.topics_) > 1)} {' + '.join(map(str, found.topics_))}{basis}. "
        f"The weight is above the threshold of {found.threshold_:.4g} in {n_matches:,} of the {len(weights):,} images."
    )


def _tables(found: Discovery, regions: Regions, weights: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
    """Each table's columns, with a row for each image. With no topic chosen, the ranking goes topic by topic."""
    topics = found.strongest(weights)
    if found.topics_:
        scores = joint_weight(weights, found.topics_)
        order, verdict = np.argsort(-scores, kind="stable"), {"match": (scores > found.threshold_).astype(int)}
    else:
        order = np.concatenate([best_images(weights, topic, len(weights)) for topic in range(weights.shape[1])])
        scores, verdict = weights.max(axis=1), {}
    ranking = {"rank": np.argsort(order) + 1, "topic": topics, "weight": scores.astype(np.float32)} | verdict
    boxes = np.full((len(regions), 4), np.nan)
    if isinstance(found.model_, TsiPLSA):
        boxes[:] = found.locate(regions, weights=weights)
    return {
        "topics.csv": {f"topic_{topic}": column for topic, column in enumerate(weights.T)},
        "words.csv": {f"word_{word}": column for word, column in enumerate(regions.counts().toarray().T)},
        "ranking.csv": ranking,
        "boxes.csv": {"topic": topics} | dict(zip(("x0", "y0", "x1", "y1"), boxes.round(1).T, strict=True)),
    }
