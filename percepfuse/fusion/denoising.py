"""Each cell's best estimate of what very many raters would give."""

from collections.abc import Sequence

import numpy as np

from .._pandas import pd
from .align import Alignment
from .filling import FilledTable
from .linking.line import FITTED
from .linking.versions import Version


def denoise(
    filled: FilledTable, alignment: Alignment, versions: Sequence[Version]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table and its SDs, with the mean of an item's converted ratings wherever it has several."""
    table, sd = filled.table.copy(), filled.sd.copy()
    lines = {(version.study, version.attribute): version.line for version in versions}
    for name, columns in alignment.attributes.items():
        if fitted := [column for column in columns if lines[column.study, name].method == FITTED]:
            used = [(column.rows, lines[column.study, name].convert(column.values)) for column in (columns[0], *fitted)]
            rows, values = map(np.concatenate, zip(*used, strict=True))
            counts, sums = np.bincount(rows, minlength=len(table)), np.bincount(rows, values, len(table))
            line, several = lines[fitted[0].study, name], counts > 1
            table.loc[several, name] = sums[several] / counts[several]
            sd.loc[several, name] = np.sqrt(line.cell_var / (1 + line.reliability) / counts[several])
    return table, sd
