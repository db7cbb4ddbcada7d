import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

import percepfuse as pf


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    topics, mixtures = rng.dirichlet(np.full(200, 0.1), 5), rng.dirichlet(np.full(5, 0.2), 400)
    return rng.multinomial(300, mixtures @ topics), mixtures, topics


def test_planted_topics_are_recovered(planted):
    X, mixtures, topics = planted
    model = pf.PLSA(5, n_init=3, random_state=0).fit(X)
    distances = np.abs(topics[:, None] - model.components_).sum(axis=2) / 2
    rows, columns = linear_sum_assignment(distances)
    assert distances[rows, columns].max() < 0.05
    assert np.abs(model.transform(X)[:, columns] - mixtures).mean() < 0.03
    assert model.n_iter_ < model.max_iter


def test_held_out_perplexity_prefers_the_true_number_of_topics(planted):
    X = planted[0]
    half = np.random.default_rng(0).binomial(X[300:], 0.5)
    few, right, many = (pf.PLSA(k, random_state=0).fit(X[:300]).perplexity(X[300:] - half, half) for k in (2, 5, 40))
    assert right < min(few, many)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, np.asfortranarray, list])
def test_every_form_of_counts_gives_the_same_topics(planted, form):
    X = planted[0][:40]
    fits = [pf.PLSA(3, max_iter=5, random_state=0).fit(each).components_ for each in (X, form(X))]
    np.testing.assert_array_equal(*fits)


def test_read_only_counts_with_int64_indices(planted):
    X = sparse.csr_array(planted[0][:40].astype(np.float32))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    for array in (X.data, X.indices, X.indptr):
        array.flags.writeable = False
    np.testing.assert_array_equal(*(pf.PLSA(3, random_state=0).fit_transform(each) for each in (X, X.toarray())))


def test_it_follows_count_vectorizer():
    texts = ["cat cat dog", "dog cat pet", "tax tax bank", "bank tax loan"]
    pipeline = make_pipeline(CountVectorizer(), pf.PLSA(2, random_state=0)).fit(texts)
    words = pipeline[1].top_words(2, pipeline[0].get_feature_names_out())
    assert words[pipeline.transform(["my dog", "a loan"]).argmax(axis=1)].tolist() == [["cat", "dog"], ["tax", "bank"]]
    assert pipeline.get_feature_names_out().tolist() == ["plsa0", "plsa1"]
    with pytest.raises(ValueError, match="6 words"):
        pipeline[1].top_words(2, ["cat"])


def test_column_names_are_the_words_and_are_saved(tmp_path):
    pf.save(pf.PLSA(1).fit(pd.DataFrame({"rare": [1, 0], "common": [5, 4]})), tmp_path / "model")
    assert pf.load(tmp_path / "model").top_words().tolist() == [["common", "rare"]]


@pytest.mark.parametrize(("damping", "shares"), [(None, (3, 1)), (0, (9, 1)), (1, (1, 1))])
def test_repeats_in_an_image_are_damped(damping, shares):
    regions = pf.Regions.from_images([[0] * 9 + [1]], np.zeros((1, 10, 2)), (5, 5))
    model = pf.PLSA(1, smoothing=0, damping=damping).fit(regions)
    np.testing.assert_allclose(model.components_[0], np.divide(shares, sum(shares)), rtol=1e-5)
    assert model.score(regions) == model.score(regions.counts())


def test_unseen_words_are_ignored():
    model = pf.PLSA(2, smoothing=0, random_state=0).fit([[9, 1, 0], [0, 3, 0]])
    with_it, without = np.array([[2.0, 1, 50]]), np.array([[2.0, 1, 0]])
    np.testing.assert_array_equal(model.transform(with_it), model.transform(without))
    assert model.perplexity(with_it) == model.perplexity(without)
    with pytest.raises(ValueError, match="no word that the model knows"):
        model.perplexity([[0, 0, 4]])


@pytest.mark.parametrize("factor", [1e-4, 1e7])
def test_the_unit_of_the_counts_does_not_matter(planted, factor):
    model = pf.PLSA(5, max_iter=20, smoothing=0, mixture_smoothing=0, random_state=0)
    X = planted[0][:100]
    np.testing.assert_allclose(model.fit_transform(X * factor), model.fit_transform(X), atol=2e-3)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 2], [3, -1]], "document 1 has a count of -1"),
        ([[1, np.nan]], "NaN"),
        ([[0, 0]], "Every document is empty"),
        ([[1e13, 1]], "add up to more"),
    ],
)
def test_bad_counts(X, message):
    with pytest.raises(ValueError, match=message):
        pf.PLSA(2).fit(X)


@pytest.mark.parametrize("unit", [1, 0.9])
def test_the_score_peaks_at_the_true_number_of_topics(unit):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.full(4, 0.3), 300) @ rng.dirichlet(np.full(200, 0.1), 4)
    counts = unit * rng.multinomial(80, chances)
    models = [pf.PLSA(n_topics, random_state=0).fit(counts[:200]) for n_topics in (2, 4, 8, 24)]
    assert np.argmax([model.score(counts[200:]) for model in models]) == 1
    one = pf.PLSA(1).fit(counts)
    assert one.score(counts) == pytest.approx(one.score_samples(counts).sum(), rel=1e-5)
