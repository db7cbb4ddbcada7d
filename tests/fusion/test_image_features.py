import numpy as np
import pandas as pd
import pytest
from pictures import pictures

import percepfuse as pf


def studies(ids):
    ratings = pd.DataFrame(np.random.default_rng(0).normal(size=(len(ids), 3)), ids, ["x", "y", "z"])
    return {"a": ratings[["x", "y"]], "b": ratings[["x", "z"]].iloc[5:]}


def matched(ids, features):
    return pf.fuse(studies(ids), features=features, imputer=pf.LinearImputer(), random_state=0).inputs.iloc[:, 3:]


@pytest.mark.parametrize("ours, theirs", [("", ".jpg"), (".JPEG", ""), (".png", ".jpg")])
def test_ids_match_with_or_without_an_images_ending(ours, theirs):
    features = pd.DataFrame({"f": np.arange(30.0)}, [f"v1.{i}{theirs}" for i in range(30)])
    assert matched([f"v1.{i}{ours}" for i in range(30)], features[::-1]).f.tolist() == list(range(30))


def test_an_exact_id_wins_and_a_doubtful_one_is_not_guessed():
    ids = [f"i{i}" for i in range(30)]
    features = pd.DataFrame({"f": np.arange(32.0)}, [*ids[:29], "i0.jpg", "i29.jpg", "i29.png"])
    with pytest.warns(UserWarning, match="no features for 'i29'"):
        np.testing.assert_array_equal(matched(ids, features).f, [*range(29), np.nan])


def test_topic_weights_and_sparse_word_counts_are_features():
    found = pf.Discovery("plsa", n_topics=2, n_words=10, random_state=0).fit(pictures(0, target=15, ground=15))
    ids, counts, weights = [f"i{i}" for i in range(30)], found.regions_.counts(), found.transform(found.regions_)
    np.testing.assert_array_equal(matched(ids, counts), counts.toarray())
    np.testing.assert_array_equal(matched(ids, weights), weights)
