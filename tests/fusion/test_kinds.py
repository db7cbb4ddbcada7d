import numpy as np
import pytest

import percepfuse as pf
from percepfuse.datasets import simulate_studies
from percepfuse.fusion.kinds import Levels

pytestmark = pytest.mark.filterwarnings("ignore:On held-out cells")
LEVELS = {"realistic": {0, 1}, "happy": {-1, 1}, "funny": {0, 25, 50, 75, 100}, "sharp": set(range(1, 8))}


@pytest.fixture(scope="module")
def studies():
    a, b = simulate_studies(300, n_shared=100, n_features=0, random_state=0).studies.values()
    a = a[["pleasant"]].assign(sharp=a["sharp"].round(), realistic=1.0 * (a["realistic"] > 5.5))
    b = b[["pleasant", "sharp", "peaceful"]].assign(happy=np.sign(b["happy"] - 4.0005), funny=25 * (b["funny"] // 1.5))
    return {"a": a, "b": b}


@pytest.mark.parametrize("imputer", [pf.LinearImputer(), pf.RBM(8), pf.DBM((12, 4))], ids=["linear", "rbm", "dbm"])
def test_any_imputer_stays_on_the_scales_and_levels(studies, imputer):
    fusion = pf.fuse(studies, imputer=imputer, random_state=0)
    assert [fusion.kinds[name] for name in LEVELS] == ["binary", "binary", "likert", "likert"]
    draws = fusion.draws(3)
    for name, levels in LEVELS.items():
        assert set(np.unique([draw[name] for draw in draws])) <= levels
        assert draws[0][name][fusion.origin[name] != "observed"].nunique() > 1
        assert fusion.table[name].between(min(levels), max(levels)).all()
    for table in (fusion.table, *draws):
        assert table["peaceful"].between(1, 7).all()


def test_a_rare_level_keeps_its_share():
    means, sds = np.full(100_000, 0.05), np.full(100_000, 0.22)
    draws = np.random.default_rng(0).normal(means, sds)
    assert Levels(np.array([0.0, 1.0])).snap(draws, means, sds).mean() == pytest.approx(0.05, abs=0.003)


def test_declared_kinds_replace_those_recognised(studies):
    kinds = {"Funny": "continuous", "peaceful": "unbounded", "sharp": "likert"}
    for options in ({"column_types": kinds, "imputer": pf.RBM(8)}, {"imputer": pf.LinearImputer(column_types=kinds)}):
        fusion = pf.fuse(studies, random_state=0, **options)
        draw = fusion.draws(1)[0]
        assert [fusion.kinds[name.lower()] for name in kinds] == list(kinds.values())
        assert draw["funny"].nunique() > 100
        assert set(draw["sharp"]) <= LEVELS["sharp"]
        assert fusion.scales["peaceful"].width == np.inf
