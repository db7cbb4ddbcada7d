"""The points that the report's own analyses add to a fusion's findings."""

from collections.abc import Iterable, Iterator

from ..._messages import counted
from ..._pandas import pd
from ...analysis.classification import FUSED, OBSERVED, Classification
from ...fusion.findings import Finding
from ...fusion.findings import findings as fusion_findings
from ...fusion.result import Fusion


def findings(fusion: Fusion, bounds: pd.DataFrame | None, classified: Iterable[Classification]) -> list[Finding]:
    """The points of the verdict; `bounds` is the result of `correlation_bounds`, if there is one."""
    return [*fusion_findings(fusion), *_pairs(bounds), *map(_gain, classified)]


def _pairs(bounds: pd.DataFrame | None) -> Iterator[Finding]:
    if bounds is not None and len(bounds):
        yield Finding(
            "caution",
            "Correlations",
            f"No item was rated on both attributes of {counted(len(bounds), 'pair')}, so the data only bound their "
            f"correlations. The bounds fix the sign for {bounds['sign_known'].sum() or 'none'} of them.",
        )


def _gain(result: Classification) -> Finding:
    before, after = result.scores.loc[OBSERVED], result.scores.loc[FUSED]
    helps, harms = after["auc_gain_low"] > 0, after["auc_gain_high"] < 0
    effect = "helps" if helps else "does harm" if harms else "makes no clear difference"
    aucs = f"AUC {after['auc']:.3f}, against {before['auc']:.3f} from observed ratings alone"
    return Finding(
        "good" if helps else "caution", "Classification", f"For {result.target}, imputing {effect} ({aucs})."
    )
