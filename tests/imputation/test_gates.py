"""Attributes that were rated only for some kinds of item. All tables are simulated."""

import numpy as np
import pandas as pd
import pytest

import percepfuse as pf

IMPUTERS = [pf.LinearImputer(), pf.FusionImputer(n_members=4, random_state=0)]


def ratings(n):
    rng = np.random.default_rng(0)
    return pd.DataFrame(0.9 * rng.standard_normal((n, 1)) + 0.5 * rng.standard_normal((n, 6)), columns=list("abcdyz"))


def bias(imputer, truth, unasked, follow_ups):
    shown = truth.copy()
    shown.loc[unasked, follow_ups] = np.nan
    return (imputer.fit_transform(shown)[follow_ups] - truth[follow_ups])[unasked].mean().abs().max()


@pytest.mark.parametrize("imputer", IMPUTERS)
@pytest.mark.parametrize("follow_ups", [["y"], ["y", "z"]])
def test_follow_up_questions_are_filled_without_bias(imputer, follow_ups):
    truth = ratings(1000).assign(yes=lambda table: 1.0 * (table.a > 0))
    assert bias(imputer, truth, truth.yes == 0, follow_ups) < 0.15


@pytest.mark.parametrize("imputer", IMPUTERS)
def test_a_gate_may_be_a_combination_of_columns(imputer):
    truth = ratings(1000)
    kinds = np.digitize(truth.a, [-0.1, 0.6])
    truth[["low", "middle", "high"]] = np.eye(3)[kinds]
    assert bias(imputer, truth, kinds == 0, ["y"]) < 0.15


@pytest.mark.parametrize("imputer", IMPUTERS)
def test_a_few_dozen_rows_beyond_a_gate_show_its_effect(imputer):
    truth = ratings(4000).assign(yes=lambda table: 1.0 * (table.a > 0), y=lambda table: table.y + table.yes)
    assert bias(imputer, truth, (truth.yes == 0) & (truth.index >= 160), ["y"]) < 0.25
