"""The page that shows what a `Discovery` has found in a set of images."""

import base64
import io
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._optional import require
from ...features.words.regions import Regions
from ...topics.discovery import Discovery
from ...topics.selection import joint_weight
from ...topics.tsi.estimator import TsiPLSA
from ..topics import best_images, plot_proposed_boxes, plot_top_images, plot_word_places, plot_word_regions
from .page import Picture, Table, picture, write_page

MODEL_NAMES = {"plsa": "pLSA", "abs": "ABS-pLSA", "tsi": "TSI-pLSA"}
_MOST_SECTIONS = 12
_MOST_RANKED = 50


def write_discovery_page(
    path: str | os.PathLike[str],
    found: Discovery,
    images: Sequence[Any],
    names: Sequence[str],
    regions: Regions,
    weights: np.ndarray,
    notes: Sequence[str] = (),
) -> None:
    """Write the page for these images, given their names, regions and topic weights, with `notes` at its head."""
    model, chosen = found.model_, found.topics_
    sizes = np.bincount(weights.argmax(axis=1), minlength=weights.shape[1])
    topics = sorted(np.flatnonzero(sizes).tolist(), key=lambda topic: -sizes[topic])[:_MOST_SECTIONS]
    shown = {topic: np.argsort(-joint_weight(weights, [topic]), kind="stable")[:8] for topic in chosen}
    shown |= {topic: best_images(weights, topic, 4) for topic in sorted(topics) if topic not in chosen}
    ranking = None
    if chosen:
        scores = joint_weight(weights, chosen)
        order = np.argsort(-scores, kind="stable")[:_MOST_RANKED]
        rows = [[str(rank), names[i], f"{scores[i]:.3f}"] for rank, i in enumerate(order, 1)]
        ranking = Table(["Rank", "File", "Weight"], rows, text=(1,))
    write_page(
        path,
        "discovery.html",
        model=MODEL_NAMES[found.model],
        has_boxes=isinstance(model, TsiPLSA),
        n_images=len(images),
        n_topics=len(sizes),
        n_words=regions.n_words,
        notes=notes,
        chosen=chosen,
        validated=found.validation_ is not None,
        overview=_photographs(
            "The top images of each topic", plot_top_images, model, images, regions, chosen=chosen, weights=weights
        ),
        topics=_topic_table(found, weights, sizes),
        ranking=ranking,
        sections=[_section(model, topic, which, images, names, regions) for topic, which in shown.items()],
    )


def _topic_table(found: Discovery, weights: np.ndarray, sizes: np.ndarray) -> Table:
    columns = {
        "Topic": [f"{topic}{' (chosen)' * (topic in found.topics_)}" for topic in range(len(sizes))],
        "Images where it is strongest": [f"{size:,}" for size in sizes],
        "Mean weight": [f"{weight:.2f}" for weight in weights.mean(axis=0)],
    }
    if found.validation_:
        columns["Validation AUC"] = [f"{area:.2f}" for area in found.validation_.areas]
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def _section(
    model: Any, topic: int, which: np.ndarray, images: Sequence[Any], names: Sequence[str], regions: Regions
) -> dict[str, Any]:
    subject = (model, [images[i] for i in which], regions[which], topic)
    section = {"topic": topic, "names": [names[i] for i in which], "boxes": None, "places": None}
    section["regions"] = _photographs(f"Regions of the top words of topic {topic}", plot_word_regions, *subject)
    if isinstance(model, TsiPLSA):
        section["boxes"] = _photographs(f"Proposed and chosen boxes of topic {topic}", plot_proposed_boxes, *subject)
    if hasattr(model, "word_bins_"):
        section["places"] = picture(f"Where the top words of topic {topic} fall", plot_word_places, model, topic)
    return section


def _photographs(*args: Any, **kwargs: Any) -> Picture:
    """Like `picture`, with JPEG in place of the PNG that matplotlib embeds, which is several times as large."""

    def as_jpeg(match: re.Match[str]) -> str:
        buffer = io.BytesIO()
        with require("PIL.Image").open(io.BytesIO(base64.b64decode(match[1]))) as image:
            image.convert("RGB").save(buffer, "JPEG", quality=85)
        return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"

    drawn = picture(*args, **kwargs)
    return replace(drawn, svg=re.sub(r'data:image/png;base64,([^"]*)', as_jpeg, drawn.svg))
