"""Each cell's best estimate of what very many of the reference study's raters would give."""

from collections.abc import Sequence

import numpy as np

from ..._blas import serial_blas
from ..._pandas import pd
from ..align import Alignment
from ..filling import FilledTable, limits_of
from ..layout import LINKED, OBSERVED
from ..linking.links import Link
from ..linking.versions import Version
from .blocks import Pooled, blocks_of, table_of
from .cells import Noise
from .columns import Noises, noise_of
from .measures import Measure, measures_of
from .shrinking import Population

_MOST_WITNESSES = 24
_LEAST_LEFT = 0.15  # Of a filled cell's error variance, at least this share is taken to be the estimate's own.
_NOTABLE = 0.05  # Precision is worth a correction if it changes a cell's weight by this much.
_LEVEL_DOUBT = 0.6  # The less an item's value is known, the less is its place on the scale, and so its noise.


@serial_blas()
def denoise(
    filled: FilledTable,
    alignment: Alignment,
    versions: Sequence[Version],
    links: Sequence[Link],
    noises: Noises,
    homes: np.ndarray,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `Fusion.denoised` and `Fusion.denoised_sd`. `homes` numbers each item's study."""
    pooled = _pooled(alignment, versions, links, noises)
    table = filled.table.copy()
    sd = filled.sd.where(filled.origin != "observed")
    limits = dict(zip(filled.scales, limits_of(filled.scales, filled.levels).T, strict=True))
    references = {name: columns[0] for name, columns in alignment.attributes.items() if columns}
    known = {name: noise for name, c in references.items() if (noise := noise_of(noises, c.study, c.name))}

    def store(name: str, values: np.ndarray, variance: np.ndarray) -> None:
        table[name], sd[name] = np.clip(values, *limits[name]), np.sqrt(variance)

    for name in pooled.keys() - known.keys():
        store(name, *_averaged(filled, name, pooled[name], homes))
    plain = {name: Pooled.of([Measure.of(column, None)]) for name, column in references.items() if name not in known}
    for study in noises:
        targets = {name: pooled[name] for name in known if references[name].study == study}
        if not targets:
            continue
        # A column of this study whose noise is unknown may share its raters' errors, and would confirm them.
        others = {
            name: pooled[name] if name in known else plain[name]
            for name, column in references.items()
            if column.study != study and filled.table[name].dtype.kind == "f"
        }
        rated = np.unique(np.concatenate([references[name].rows for name in targets]))
        for names, block in blocks_of(targets, others, rated):
            estimates = _shrunk(filled, names, block, rated, noises, homes)
            for name, (values, variance, is_rated) in zip(names, estimates, strict=True):
                values = np.clip(values, *limits[name])
                store(name, values, _by_level(known[name], values, variance, is_rated))
    return table, sd


def _pooled(
    alignment: Alignment, versions: Sequence[Version], links: Sequence[Link], noises: Noises
) -> dict[str, Pooled]:
    """Pool the studies' measures of each attribute of whose errors something is known."""
    lines = {(version.study, version.attribute): version.line for version in versions}
    different = {(link.study, link.attribute) for link in links if link.differs_on}
    rated = [(name, columns) for name, columns in alignment.attributes.items() if columns]
    pooled = {}
    for name, columns in rated:
        studies = [column.study for column in columns]
        witnesses = [own[0] for other, own in rated[:: len(rated) // _MOST_WITNESSES + 1] if other != name]
        own_lines = {study: lines[study, name] for study in studies}
        unlike = {study for study in studies if (study, name) in different}
        if measures := measures_of(columns, own_lines, noises, unlike, witnesses):
            pooled[name] = Pooled.of(measures)
    return pooled


def _filled_cells(
    filled: FilledTable, name: str, noise_var: float, homes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an attribute's values, error variances and origins, with the reference's noise out of the variances.

    A filled cell predicts the reference's rating, and so its true value; but its `sd` includes that rating's noise.
    """
    values, variance = filled.table[name].to_numpy(copy=True), filled.sd[name].to_numpy() ** 2
    origins = filled.origin[name].cat.codes.to_numpy()
    gaps = np.flatnonzero(variance > 0)
    kinds = 2 * homes[gaps].astype(np.intp) + (origins[gaps] == LINKED)
    usual = (np.bincount(kinds, variance[gaps]) / np.maximum(np.bincount(kinds), 1))[kinds]
    variance[gaps] *= np.maximum(1 - noise_var / usual, _LEAST_LEFT)
    return values, variance, origins


def _averaged(filled: FilledTable, name: str, pooled: Pooled, homes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The estimates of an attribute whose noise is known only from how the studies disagree."""
    noise_var = pooled.measures[0].typical
    values, variance, origins = _filled_cells(filled, name, noise_var, homes)
    variance[origins == OBSERVED] = noise_var
    # The imputer has seen all of a linked item's ratings, but a line has seen only one.
    by_imputer = (origins == LINKED) & filled.inputs.iloc[:, filled.table.columns.get_loc(name)].isna().to_numpy()
    several = (pooled.count > 1) & ~(by_imputer | np.isnan(values))[pooled.rows]
    values[pooled.rows[several]], variance[pooled.rows[several]] = pooled.values[several], pooled.variance[several]
    return values, variance


def _shrunk(
    filled: FilledTable,
    names: Sequence[str],
    block: Sequence[Pooled],
    rows: np.ndarray,
    noises: Noises,
    homes: np.ndarray,
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return the values, the variances and the observed cells of the block's first attributes, which are `names`.

    `rows` are the items of their reference study, from which the attributes' covariances are learnt.
    """
    population = Population.of(*table_of(block, rows, noises))
    cells = [
        _filled_cells(filled, name, own.measures[0].typical, homes) for name, own in zip(names, block, strict=False)
    ]
    is_rated = np.array([origins == OBSERVED for _, _, origins in cells])
    # The imputer takes all of a study's means to be equally precise. Where they are not, its estimates are moved by
    # as much as the linear ones are when those are told so.
    seen = [own.as_imputer_saw() for own in block]
    uneven = np.zeros(len(homes), dtype=bool)
    for own, plain, signal in zip(block, seen, population.variances, strict=True):
        change = np.abs(signal / (signal + own.variance) - signal / (signal + plain.variance))
        uneven[own.rows] |= (change > _NOTABLE) | (np.abs(own.values - plain.values) > _NOTABLE * np.sqrt(signal))
    uneven &= ~is_rated.all(axis=0)
    needed = np.flatnonzero(is_rated.any(axis=0) | uneven)
    best, doubt = population.shrink(*table_of(block, needed, noises))
    as_seen, seen_doubt = population.shrink(*table_of(seen, needed[moved := uneven[needed]], noises))

    for j, (values, variance, _) in enumerate(cells):
        values[needed[moved]] += best[moved, j] - as_seen[:, j]
        variance[needed[moved]] *= doubt[moved, j] / seen_doubt[:, j]
        values[is_rated[j]], variance[is_rated[j]] = best[is_rated[j, needed], j], doubt[is_rated[j, needed], j]
    return [(values, variance, own) for (values, variance, _), own in zip(cells, is_rated, strict=True)]


def _by_level(noise: Noise, values: np.ndarray, variance: np.ndarray, is_rated: np.ndarray) -> np.ndarray:
    """Make the rated cells' variances small where raters agree, as near a scale's ends, and add the shared error."""
    spread, own = noise.spread.at(values[is_rated]), variance[is_rated]
    doubt = _LEVEL_DOUBT * own / (own + values[is_rated].var())
    factors = np.ones(len(values))
    factors[is_rated] = doubt + (1 - doubt) * spread / spread.mean()
    return (variance + noise.shared) * factors
