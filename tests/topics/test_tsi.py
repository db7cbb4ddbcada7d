"""TSI-pLSA against NumPy, and on simulated objects."""

import itertools

import numpy as np
import pytest
from scipy.special import softmax

import percepfuse as pf
from percepfuse.topics.neighbours import Neighbourhood
from percepfuse.topics.restarts import never_stop
from percepfuse.topics.tsi import alignment
from percepfuse.topics.tsi.alignment import OVERHANG, SHAPES, Alignment, Windows
from percepfuse.topics.tsi.assignment import LOOK_NATS, head_starts
from percepfuse.topics.tsi.template import Images, Layout, log_ratios


def clutter(n=8):
    return Images(cluttered_regions(n), 0.5, 2)


def cluttered_regions(n=8, n_words=6):
    rng = np.random.default_rng(0)
    sizes = np.array([(100, 100), (300, 60), (50, 120), (90, 70)] * (n // 4))
    places, scales = rng.random((n, 150, 2)) * sizes[:, None], rng.uniform(2, 30, (n, 150))
    return pf.Regions.from_images(rng.integers(n_words, size=(n, 150)), places, sizes, scales=scales)


def inside(images, layout, i, box):
    """The level, word, weight and place in bins of each region of image i in the box."""
    part = slice(*images.indptr[i : i + 2])
    x, y, octaves, weights = images.points[:, part].astype(float)
    u, v = layout.grid * (x - box[0]) / (box[2] - box[0]), layout.grid * (y - box[1]) / (box[3] - box[1])
    relative = octaves - np.log2((box[2] - box[0]) * (box[3] - box[1])) / 2
    levels = np.clip((relative - layout.first_level) // layout.level_step, 0, layout.n_levels - 1).astype(int)
    held = (np.minimum(u, v) >= 0) & (np.maximum(u, v) < layout.grid)
    return (each[held] for each in (levels, images.words[part], weights, v, u))


def plain_scores(images, layout, ratios, i, box):
    levels, words, weights, v, u = inside(images, layout, i, box)
    return ratios[:, levels, words, v.astype(int), u.astype(int)] @ weights


def plain_counts(images, layout, chosen, boxes, shares):
    counts = np.zeros(layout.shape)
    for i, z in itertools.product(chosen, range(layout.n_topics)):
        levels, words, weights, *places = inside(images, layout, i, boxes[i, z])
        down, across = (
            np.maximum(1 - np.abs(np.clip(p - 0.5, 0, layout.grid - 1)[:, None] - np.arange(layout.grid)), 0)
            for p in places
        )
        np.add.at(counts[z], (levels, words), np.einsum("r,ri,rj->rij", shares[i, z] * weights, down, across))
    return counts


def lattice(size, side, grid):
    step = side / grid / 2
    reach = ((np.maximum(size - side, 0) / 2 + OVERHANG * side) / step).astype(int)
    starts = [(length - side) / 2 + step * np.arange(-n, n + 1) for length, n in zip(size, reach, strict=True)]
    return [(x, y, x + side, y + side) for x, y in itertools.product(*starts)]


@pytest.mark.parametrize(("n_topics", "grid"), [(8, 6), (3, 8), (11, 3), (2, 1)])
def test_the_search_finds_the_best_of_all_windows(instruction_set, n_topics, grid):
    images, layout = clutter(4), Layout(n_topics, 6, grid)
    ratios = np.random.default_rng(1).normal(size=layout.shape).astype(np.float32)
    scores, boxes = Windows(images, layout, None).scored(ratios, np.arange(4))
    for i, shape in itertools.product(range(4), (0, 5)):
        tried = lattice(images.sizes[i].astype(float), float(SHAPES[shape, 0]), grid)
        best = np.max([plain_scores(images, layout, ratios, i, box) for box in tried], axis=0)
        np.testing.assert_allclose(scores[i, shape], best, atol=1e-4)
        found = [plain_scores(images, layout, ratios, i, box)[z] for z, box in enumerate(boxes[i, shape])]
        np.testing.assert_allclose(found, best, atol=1e-4)


def test_alignment_is_plain_em_by_folds(instruction_set):
    images, layout, rng = clutter(), Layout(3, 6, 3), np.random.default_rng(2)
    corners = rng.uniform(-0.1, 0.1, (8, 5, 2))
    proposed = np.concatenate([corners, corners + rng.uniform(0.3, 0.9, (8, 5, 2))], axis=2).astype(np.float32)
    shares, background = rng.dirichlet(np.ones(3), 8).astype(np.float32), images.background()
    alike, mixtures = Neighbourhood(cluttered_regions(), 3, rng, 1), shares.copy()
    run = Alignment(Windows(images, layout, proposed), background, alike, shares.copy(), rng.permutation(8))
    run.run(3, 0, 0.5, 0.7, never_stop)

    boxes = proposed[:, :3].copy()
    for fold in 3 * run._folds:
        ratios = log_ratios(plain_counts(images, layout, np.setdiff1d(range(8), fold), boxes, shares), background, 0.5)
        scores = np.array([[plain_scores(images, layout, ratios, i, box) for box in proposed[i]] for i in fold])
        boxes[fold] = proposed[fold[:, None], scores.argmax(axis=1)]
        totals = scores.max(axis=1) + LOOK_NATS * alike.votes(mixtures)[fold]
        mixtures[fold] = softmax(0.7 * (totals + head_starts(totals)), axis=1)
        shares[fold] = mixtures[fold] * alignment.trust(scores.max(axis=1))
        shares[shares < 0.01] = 0
    np.testing.assert_array_equal(run.boxes, boxes)
    np.testing.assert_allclose(sum(run._counts), plain_counts(images, layout, range(8), boxes, shares), atol=1e-3)


def test_each_bin_holds_a_distribution():
    background = np.float32([0.5, 0.3, 0.2])
    counts = np.zeros(Layout(1, 3, 2).shape, np.float32)
    np.testing.assert_allclose(log_ratios(counts, background, 1), 0, atol=1e-6)
    counts[0, 0, :, 0, 0] = 1e5, 1e5, 2e5
    probabilities = np.exp(log_ratios(counts, background, 1)) * background[:, None, None]
    np.testing.assert_allclose(probabilities.sum(axis=2), 1, rtol=1e-5)
    np.testing.assert_allclose(probabilities[0, 0, :, 0, 0], [0.25, 0.25, 0.5], rtol=1e-3)


def test_two_gaussians_outline_two_clumps():
    clumps = np.array([(10, 20, 30, 60), (60, 10, 90, 30)])
    places = np.random.default_rng(0).uniform(clumps[:, :2], clumps[:, 2:], (1000, 2, 2)).reshape(-1, 2)
    images = Images(pf.Regions.from_images([[], [0] * 2000], [[], places], (100, 80)), 0, 1)
    boxes = 100 * images.scenes.propose(np.ones((2, 1), np.float32), np.ones((1, 1), np.float32), 1)
    np.testing.assert_allclose(boxes[0], [(0, 0, 100, 80)] * 3, atol=1e-4)
    np.testing.assert_allclose(boxes[1, 1:], clumps, atol=1)


def plain_gaussians(points, weights):
    """The boxes (3, 4) of one Gaussian and of a mixture of two."""

    def moments(shares):
        mean = shares @ points / shares.sum(axis=1, keepdims=True)
        return mean, np.maximum(shares @ points**2 / shares.sum(axis=1, keepdims=True) - mean**2, 0.02**2)

    one_mean, one_variance = moments(weights[None])
    step = np.sqrt(one_variance) * (one_variance == one_variance.max())
    mass, mean, variance = np.ones(2), one_mean + [[-1], [1]] * step, np.tile(one_variance, (2, 1))
    for _ in range(8):
        logs = np.log(mass) - ((points[:, None] - mean) ** 2 / variance + np.log(variance)).sum(axis=2) / 2
        shares = weights * softmax(logs, axis=1).T
        mass, (mean, variance) = shares.sum(axis=1), moments(shares)
    mean, reach = np.vstack([one_mean, mean]), np.sqrt(3 * np.vstack([one_variance, variance]))
    return np.hstack([mean - reach, mean + reach])


def any_case(seed):
    """Images of any number, shape and fullness, the first of them empty; a layout; and a generator."""
    rng = np.random.default_rng(seed)
    lengths = [0, *rng.choice([1, 2, 15, 16, 17, 70, 300], rng.integers(1, 5))]
    sizes, n_words = rng.uniform(10, 300, (len(lengths), 2)), int(rng.integers(1, 12))
    regions = pf.Regions.from_images(
        [rng.integers(n_words, size=m) for m in lengths],
        [rng.random((m, 2)) * size for m, size in zip(lengths, sizes, strict=True)],
        sizes,
        scales=[rng.uniform(0, 60, m) * (seed % 3) for m in lengths],
        n_words=n_words,
    )
    layout = Layout(int(rng.integers(1, 19)), n_words, int(rng.integers(1, 10)), int(rng.integers(1, 4)))
    return Images(regions, rng.random(), 1 + seed % 3), layout, rng


@pytest.mark.parametrize("seed", range(8))
def test_counts_and_scores_of_any_shape(instruction_set, seed):
    images, layout, rng = any_case(seed)
    corners = rng.uniform(-0.3, 0.5, (len(images), layout.n_topics, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(0.05, 1.2, corners.shape)], axis=2).astype(np.float32)
    shares, chosen = rng.random(corners.shape[:2], np.float32).round(1), rng.permutation(len(images))
    expected = plain_counts(images, layout, chosen, boxes, shares)
    np.testing.assert_allclose(images.count(layout, chosen, boxes, shares), expected, atol=1e-4)

    ratios = np.asfortranarray(rng.normal(size=layout.shape))
    expected = [[plain_scores(images, layout, ratios, i, box) for box in boxes[i]] for i in chosen]
    np.testing.assert_allclose(Windows(images, layout, boxes).scored(ratios, chosen)[0], expected, atol=1e-4)

    scores, found = Windows(images, layout, None).scored(ratios, chosen)
    expected = [
        [plain_scores(images, layout, ratios, i, box)[-1] for box in windows[:, -1]]
        for i, windows in zip(chosen, found, strict=True)
    ]
    np.testing.assert_allclose(scores[..., -1], expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_gaussians_of_any_shape(instruction_set, seed):
    images, layout, rng = any_case(seed)
    k = layout.n_topics
    mixtures, topics = (0.1 + rng.random(shape, np.float32) for shape in ((len(images), k), (k, layout.n_words)))
    boxes = images.scenes.propose(mixtures, topics, images.n_threads).reshape(-1, 3, k, 4)
    assert (boxes[0] == [0, 0, *images.sizes[0]]).all()
    for i in range(1, len(images)):
        part = slice(*images.indptr[i : i + 2])
        weights = mixtures[i, :, None] * topics[:, images.words[part]].astype(float)
        expected = [plain_gaussians(images.points[:2, part].T.astype(float), w) for w in weights / weights.sum(axis=0)]
        np.testing.assert_allclose(boxes[i].swapaxes(0, 1), expected, atol=2e-3)


def test_a_region_is_weighted_by_the_repeats_of_its_word():
    regions = pf.Regions.from_images([[2, 0, 2, 2, 2], [], [2, 1]], [np.zeros((m, 2)) for m in (5, 0, 2)], (9, 9))
    assert Images(regions, 0.5, 1).weights.tolist() == [0.5, 1, 0.5, 0.5, 0.5, 1, 1]


def planted(seed, n=120):
    """A wide object in the even images and a tall one in the odd, each at any place and size, in clutter."""
    rng, kinds = np.random.default_rng(seed), np.arange(n) % 2
    sides = rng.uniform(70, 110, (n, 1)) * np.where(kinds[:, None], (0.6, 1), (1, 0.5))
    corners = rng.random((n, 2)) * ((200, 160) - sides)
    places = rng.random((n, 700, 2)) * (200, 160)
    cells = np.floor(4 * (places - corners[:, None]) / sides[:, None])
    held = ((cells >= 0) & (cells < 4)).all(axis=2) & (rng.random((n, 700)) < 0.8)
    words = np.where(held, 16 * kinds[:, None] + cells @ (1, 4), rng.integers(32, 100, (n, 700)))
    return pf.Regions.from_images(words, places, (200, 160)), kinds, np.hstack([corners, corners + sides])


def overlap(a, b):
    common = np.prod(np.clip(np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2]), 0, None), axis=1)
    return common / (np.prod(a[:, 2:] - a[:, :2], axis=1) + np.prod(b[:, 2:] - b[:, :2], axis=1) - common)


@pytest.mark.parametrize("proposals", ["search", "gaussians"])
def test_planted_objects_are_told_apart_in_new_images(proposals):
    model = pf.TsiPLSA(2, proposals=proposals, n_init=2, random_state=0).fit(planted(0)[0])
    regions, kinds, _ = planted(1)
    topics = model.transform(regions).argmax(axis=1)
    assert np.mean(topics == topics[kinds]) > 0.95
    assert topics[0] != topics[1]


def test_planted_boxes_and_their_words_are_recovered():
    model = pf.TsiPLSA(2, random_state=0).fit(planted(0)[0])
    regions, kinds, truth = planted(1)
    for kind, topic in enumerate(model.transform(regions[:2]).argmax(axis=1)):
        found = model.locate(regions[kinds == kind], topic)
        assert np.median(overlap(found, truth[kinds == kind])) > 0.7
        assert set(model.top_words(16)[topic] // 16) == {kind}
        top_right_word = model.word_bins_[topic, 16 * kind + 3]
        assert top_right_word[:3, 3:].sum() > 0.9 * top_right_word.sum()


def test_a_box_without_evidence_is_the_central_one():
    model, objects = pf.TsiPLSA(2, n_init=1, random_state=0).fit(planted(0, 60)[0]), planted(1, 2)[0]
    topic, rng = model.transform(objects)[0].argmax(), np.random.default_rng(0)
    nothing = pf.Regions.from_images(rng.integers(32, 100, (5, 700)), rng.random((5, 700, 2)) * 160, (200, 160))
    boxes, scores = model.locate(nothing, topic, return_scores=True)
    assert scores.max() < 0.2 < 0.8 < model.locate(objects, topic, return_scores=True)[1][0]
    np.testing.assert_allclose(boxes, [(30, 24, 170, 136)] * 5, atol=12)


def test_the_chosen_box_leads_its_runners_up():
    regions = planted(0, 20)[0]
    model = pf.TsiPLSA(2, max_iter=2, random_state=0).fit(regions)
    boxes, scores = model.candidates(regions, 1, n=4)
    assert boxes.shape == (20, 4, 4)
    np.testing.assert_array_equal(boxes[:, 0], model.locate(regions, 1))
    assert (np.diff(scores) <= 0).all()
    assert ((boxes >= 0) & (boxes <= (200, 160, 200, 160))).all()
    for topic in (2, -1, 0.5):
        with pytest.raises(ValueError, match="topics are 0 to 1"):
            model.locate(regions, topic)
