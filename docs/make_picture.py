"""Draw the README's picture, from simulated studies: python docs/make_picture.py"""

from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

import percepfuse as pf
from percepfuse.datasets import simulate_studies


def main() -> None:
    simulation = simulate_studies(600, n_shared=60, n_features=0, random_state=0)
    fusion = pf.fuse(simulation.studies, random_state=0)
    imputed = fusion.origin == "imputed"
    # Items go by study and then by their first rating, and attributes by the study that asked.
    patterns = imputed.astype(int).astype(str).agg("".join, axis=1)
    items = fusion.table.assign(pattern=patterns).sort_values(["pattern", fusion.table.columns[0]]).index
    table, imputed = fusion.table.loc[items], imputed.loc[items].to_numpy()
    truth = simulation.truth.loc[items, table.columns]
    filled, true = (((x - truth.mean()) / truth.std()).to_numpy() for x in (table, truth))

    figure = Figure((10, 3.3), dpi=100, layout="constrained")
    before, after, check = figure.subplots(1, 3)
    colours = mpl.colormaps["RdBu_r"].with_extremes(bad="0.6")
    panels = {"Two simulated studies": np.where(imputed, np.nan, filled), "Fused": filled}
    for axes, (title, cells) in zip((before, after), panels.items(), strict=True):
        axes.imshow(cells, colours, vmin=-2.5, vmax=2.5, aspect="auto", interpolation="nearest")
        axes.set(title=title, xlabel=f"{table.shape[1]} attributes", ylabel=f"{len(table)} items", xticks=[], yticks=[])
    check.plot(filled[imputed], true[imputed], ".", color="#2b6ca3", markersize=2, alpha=0.4)
    check.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
    check.set(title="The cells never asked", xlabel="Filled in (SDs)", ylabel="True (SDs)", xlim=(-3, 3), ylim=(-3, 3))
    check.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).with_name("fusion.png"))


if __name__ == "__main__":
    main()
