"""Print results as the manual shows them."""

import numpy as np
import pandas as pd


def show(table: pd.DataFrame, corner: str = "", form: str = "{:.2f}") -> None:
    """Print a Markdown table whose first column, headed `corner`, is the index. Numbers take the `form`."""
    rows = [[corner, *table.columns]]
    rows += [[name, *(x if isinstance(x, str) else form.format(x) for x in row)] for name, *row in table.itertuples()]
    head, *body = ("| " + " | ".join(map(str, row)) + " |" for row in rows)
    print("", head, "|" + "---|" * len(rows[0]), *body, sep="\n", flush=True)


def with_range(values: pd.Series, form: str = "{:.2f}") -> str:
    return f"{form} ({form}–{form})".format(values.mean(), values.min(), values.max())


def with_worst(ratios: pd.Series) -> str:
    """The geometric mean of some ratios of errors, and the largest."""
    return f"{np.exp(np.log(ratios).mean()):.2f} ({ratios.max():.2f})"
