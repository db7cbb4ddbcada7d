import copy
import itertools

import numpy as np
import pytest
from scipy import ndimage
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError

import percepfuse as pf
from percepfuse._kernels import _features as core
from percepfuse.features.words.descriptors import lay_out
from percepfuse.features.words.vocabulary import k_means, sample_rows
from percepfuse.images.collections import in_groups


def texture(seed, shape=(120, 150), blur=3):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur)
    return (field - field.min()) / np.ptp(field)


@pytest.fixture(scope="module")
def words():
    return pf.VisualWords(40, random_state=0).fit([texture(seed) for seed in range(6)])


def plain_resize(image, height, width):
    def matrix(old, new):
        centres = (np.arange(new) + 0.5) * old / new - 0.5
        t = (np.arange(old) - centres[:, None]) / (2 * max(old / new, 1))
        weights = np.maximum(1 - t**2, 0) ** 4
        return weights / weights.sum(axis=1, keepdims=True)

    return matrix(image.shape[0], height) @ image @ matrix(image.shape[1], width).T


def plain_descriptors(image, lefts, tops, faint):
    dx, dy = np.zeros((2, *image.shape))
    dx[:, 1:-1], dy[1:-1] = image[:, 2:] - image[:, :-2], image[2:] - image[:-2]
    place = np.arctan2(dy, dx)[..., None] * 4 / np.pi
    votes = np.hypot(dx, dy)[..., None] * np.maximum(1 - abs((place - np.arange(8) + 4) % 8 - 4), 0)
    offsets = np.arange(-2, 18) + 0.5
    weights = np.maximum(4 - abs(offsets - [[2], [6], [10], [14]]), 0) * np.exp(-0.5 * ((offsets - 8) / 8) ** 2)
    weights /= weights.sum()
    votes = np.pad(votes, [(2, 2), (2, 2), (0, 0)])
    windows = [votes[top : top + 20, left : left + 20] for top, left in itertools.product(tops, lefts)]
    histograms = np.einsum("ry,cx,nyxb->ncrb", weights, weights, windows, optimize=True).reshape(-1, 128)
    return np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + faint))


@pytest.mark.parametrize(
    "old, new", [((70, 101), (33, 47)), ((5, 3), (40, 64)), ((1, 1), (16, 16)), ((900, 32), (16, 90)), ((33, 33),) * 2]
)
def test_resize_matches_numpy(instruction_set, old, new):
    image = np.random.default_rng(0).random(old, np.float32)
    np.testing.assert_allclose(core.resize(instruction_set, image, *new), plain_resize(image, *new), atol=2e-6)


@pytest.mark.parametrize("shape", [(16, 16), (45, 64), (150, 71)])
def test_descriptors_match_numpy(instruction_set, shape):
    image = np.random.default_rng(0).random(shape, np.float32)
    tops, lefts = (np.minimum([0, 1, 7, 7, 30, 90, 200], side - 16) for side in shape)
    found = core.Levels([(*shape, lefts, tops)]).describe(instruction_set, image, 0.01)
    expected = plain_descriptors(core.resize(instruction_set, image, *shape), lefts, tops, 0.01)
    np.testing.assert_allclose(found**2, expected**2, atol=2e-7)


def test_a_ramp_votes_for_its_direction(instruction_set):
    y, x = np.mgrid[:24, :24].astype(np.float32)
    levels = core.Levels([(24, 24, [4], [4])])
    for direction, ramp in enumerate([x, x + y, y, y - x, -x, -x - y, -y, x - y]):
        out = levels.describe(instruction_set, ramp, 0)
        np.testing.assert_allclose((out**2).reshape(16, 8).sum(axis=0), np.eye(8)[direction], atol=1e-5)


@pytest.mark.parametrize("n, n_words", [(1, 1), (100, 37), (65, 350)])
def test_nearest_word_matches_numpy(instruction_set, n, n_words):
    rng = np.random.default_rng(0)
    descriptors, centres = rng.random((n, 128), np.float32), rng.random((n_words, 128), np.float32)
    expected = np.square(descriptors[:, None] - centres).sum(axis=2).argmin(axis=1)
    twice = np.vstack([centres, centres])  # the first of two equal words wins
    np.testing.assert_array_equal(core.Vocabulary(instruction_set, twice).nearest(descriptors, 2), expected)


def test_the_kernels_refuse_what_does_not_fit(instruction_set):
    image, out = np.zeros((20, 20), np.float32), np.zeros((2, 128), np.float32)
    for lefts in ([0, 5], [-1, 0], [3, 2], []):
        with pytest.raises(ValueError, match="regions"):
            core.Levels([(20, 20, lefts, [0])])
    with pytest.raises(ValueError, match="empty"):
        core.resize(instruction_set, image, 0, 5)
    with pytest.raises(ValueError, match="do not fit"):
        core.Vocabulary(instruction_set, out).nearest(image)


def test_k_means_is_as_tight_as_scikit_learns():
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(3000, 4)) @ rng.normal(size=(4, 128))).astype(np.float32)
    centres = k_means(points, 30, rng, 1)
    error = np.square(points[:, None] - centres).sum(axis=2).min(axis=1).sum()
    assert error < 1.03 * KMeans(30, random_state=0).fit(points).inertia_


def test_repeated_descriptors_do_not_waste_words():
    rng = np.random.default_rng(0)
    points = np.vstack([np.zeros((900, 128), np.float32), rng.random((100, 128), np.float32)])
    assert len(np.unique(k_means(points, 20, rng, 1), axis=0)) == 20


def test_the_sample_covers_the_whole_stream():
    batches = (np.full((100, 128), i, np.float32) for i in range(200))
    sample = sample_rows(batches, 1000, np.random.default_rng(0))
    assert len(sample) == 1000
    assert (abs(np.bincount(sample[:, 0].astype(int) // 50) - 250) < 50).all()


@pytest.mark.parametrize("aspect", [1, 4 / 3, 0.5, 3, 8, 1e-3])
def test_every_shape_gets_about_as_many_regions(aspect):
    layout = lay_out(aspect, 1000, pf.VisualWords().diameters)
    assert 950 <= len(layout.positions) <= 1050
    np.testing.assert_allclose(layout.positions.mean(axis=0), 0.5, atol=0.03)


def test_size_is_no_cue(words):
    large = texture(9, (480, 640), blur=12)
    small = large.reshape(240, 2, 320, 2).mean(axis=(1, 3))
    a, b = words.transform([large]), words.transform([small])
    np.testing.assert_allclose(a.positions, 2 * b.positions)
    np.testing.assert_allclose(a.scales, 2 * b.scales)
    assert a.sizes.tolist() == [[640, 480]]
    assert np.mean(a.words == b.words) > 0.97


def test_regions_lie_where_the_detail_is(words):
    image = np.zeros((200, 300))
    image[70:110, 170:230] = texture(0, (40, 60))
    regions = words.transform([image])
    marked = regions.words != np.bincount(regions.words).argmax()
    np.testing.assert_allclose(regions.positions[marked].mean(axis=0), [200, 90], atol=5)


def test_number_types_and_layouts_agree(words):
    image = (255 * texture(9)).astype(np.uint8)
    frozen = np.repeat(image, 2, axis=1)[:, ::2]
    frozen.flags.writeable = False
    forms = [
        frozen,
        image.tolist(),
        np.asfortranarray(image / 255),
        image.astype(">u2") * 257,
        image.astype(np.float16),
        image.astype(np.float32) - 500,
        image * 1e-60,
        image + 1e12,
        image[..., None],
        np.dstack([image] * 3),
        np.dstack([image / 255] * 3 + [np.ones(image.shape)]),
    ]
    found = words.transform(forms).words.reshape(len(forms), -1)
    assert (found == words.transform([image]).words).mean(axis=1).min() > 0.995


def test_flat_and_tiny_images_work():
    images = [np.zeros((1, 1)), np.full((50, 70), 7, np.uint8), np.eye(2, dtype=bool), np.arange(3000)[None]]
    model = pf.VisualWords(10, random_state=0).fit(images[:2])
    assert np.isfinite(model.vocabulary_).all()
    assert (model.fit_transform(images).counts().sum(axis=1) > 900).all()
    assert len(model.transform([])) == 0


def test_threads_streams_and_batches_change_nothing(words):
    images = [texture(seed) for seed in range(6)]
    for n_threads in (1, 3):
        other = pf.VisualWords(40, random_state=0, n_threads=n_threads)
        np.testing.assert_array_equal(other.fit_transform(iter(images))[4].words, words.transform(images[4:5]).words)
        np.testing.assert_array_equal(other.vocabulary_, words.vocabulary_)


def test_a_stream_is_read_only_a_little_ahead():
    numbers = itertools.count()
    groups = in_groups(lambda group: [i for i, _ in group], (np.eye(2) for _ in numbers), 3, n_threads=2)
    assert list(itertools.islice(groups, 2)) == [(3, [0, 1, 2]), (3, [3, 4, 5])]
    assert next(numbers) < 40


def test_a_long_list_is_sampled():
    class Counted(list):
        reads = 0

        def __getitem__(self, i):
            self.reads += 1
            return super().__getitem__(i)

    images = Counted([np.eye(4)] * 1500)
    pf.VisualWords(2, n_regions=1, diameters=[0.9], random_state=0).fit(images)
    assert images.reads == 1000


def test_paths_give_the_words_of_their_pixels(words, tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    image = pillow.fromarray((255 * texture(3)).astype(np.uint8))
    image.save(tmp_path / "small.png")
    image.resize((1500, 1400)).save(tmp_path / "large.jpg", quality=95)
    for path in tmp_path.iterdir():
        direct, read = words.transform([str(path)]), words.transform([pf.read_image(path)])
        np.testing.assert_array_equal(direct.positions, read.positions)
        assert np.mean(direct.words == read.words) > 0.97


def test_a_saved_vocabulary_gives_the_same_words(words, tmp_path):
    pf.save(words, tmp_path / "words")
    image = [texture(7)]
    np.testing.assert_array_equal(pf.load(tmp_path / "words").transform(image).words, words.transform(image).words)


@pytest.mark.parametrize(
    "images, message",
    [
        ("folder", "list_images"),
        (np.zeros((30, 30)), "one image"),
        (np.zeros((30, 30, 3)), "one image"),
        (3, "several images"),
        ([], "no images"),
        ([np.eye(9), np.zeros((0, 5))], "Image 1 has shape"),
        ([np.zeros((3, 30, 30))], "Image 0 has shape"),
        ([np.eye(9), np.full((9, 9), np.nan)], "Image 1 has pixels that are NaN"),
        ([None], "Image 0 must be an array"),
    ],
)
def test_bad_images_are_named(images, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pf.VisualWords(3).fit(images)


@pytest.mark.parametrize("setting", [{"n_words": 0}, {"n_regions": 1.5}, {"diameters": 0.1}, {"diameters": [16]}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))[:8]):
        pf.VisualWords(**setting).fit([np.eye(9)])


def test_any_sizes_match_numpy(instruction_set):
    rng = np.random.default_rng(0)
    for _ in range(25):
        old, new = rng.integers(1, 90, (2, 2))
        image = rng.random(old, np.float32)
        np.testing.assert_allclose(core.resize(instruction_set, image, *new), plain_resize(image, *new), atol=3e-6)

        both = core.resize_each(instruction_set, [np.dstack([image, image[::-1]])], *new, 2)[0]
        np.testing.assert_allclose(both[1, ::-1], both[0], atol=3e-6)

        levels, expected, source = [], [], image
        for places in rng.integers(1, 70, (rng.integers(1, 4), 2)):
            tops, lefts = (np.sort(rng.integers(0, side, rng.integers(1, 5))) for side in places)
            resized = core.resize(instruction_set, source, *places + 15)
            source = source if levels else resized
            levels.append((*resized.shape, lefts, tops))
            expected.extend(plain_descriptors(resized, lefts, tops, 0.01))
        found = core.Levels(levels).describe(instruction_set, image, 0.01)
        np.testing.assert_allclose(found**2, np.square(expected), atol=2e-7)

        descriptors, centres = (rng.integers(0, 3, (n, 128)).astype(np.float32) for n in new)  # exact, with ties
        expected = np.square(descriptors[:, None] - centres).sum(axis=2).argmin(axis=1)
        found = core.Vocabulary(instruction_set, centres).nearest(descriptors, int(rng.integers(1, 4)))
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("size", [1, 7, 100, 5000])
def test_the_sample_is_the_rows_with_the_least_keys(size):
    rows = np.arange(2000, dtype=np.float32).reshape(-1, 2)
    batches = np.split(rows, np.sort(np.random.default_rng(1).integers(0, 1000, 60)))
    expected = rows[np.argsort(np.random.default_rng(0).random(1000))[:size]]
    np.testing.assert_array_equal(sample_rows(batches, size, np.random.default_rng(0)), expected)


@pytest.mark.parametrize("stage", ["Describing", "Learning words"])
def test_a_callback_stops_the_fit_with_usable_words(stage):
    images, seen = [texture(seed) for seed in range(4)], []
    model = pf.VisualWords(10, random_state=0)
    regions = model.fit_transform(images, callback=lambda progress: seen.append(progress) or progress.stage == stage)
    assert (seen[-1].stage, seen[-1].done) == (stage, 1)
    assert len(regions) == 4
    assert len(np.unique(regions.words)) == 10


def test_later_settings_change_nothing_until_the_next_fit(words, tmp_path):
    changed = copy.deepcopy(words).set_params(n_words=3, n_regions=5, diameters=[0.5])
    pf.save(changed, tmp_path / "words")
    for model in (changed, pf.load(tmp_path / "words")):
        np.testing.assert_array_equal(model.transform([texture(7)]).words, words.transform([texture(7)]).words)


@pytest.mark.parametrize(
    "change",
    [
        {"vocabulary": np.zeros((0, 128), np.float32)},
        {"vocabulary": np.zeros((3, 127), np.float32)},
        {"vocabulary": np.full((3, 128), 1e30, np.float32)},
        {"n_regions": 10**9},
        {"diameters": (0.0,)},
        {"diameters": None},
        {"other": 1},
    ],
)
def test_an_altered_state_is_refused(words, change):
    with pytest.raises(ValueError, match=r"saved|n_regions|diameter"):
        pf.VisualWords()._restore(words._export() | change)


def test_sizes_past_the_limits_are_refused(words):
    with pytest.raises(ValueError, match=r"Image 0 has 400,000,000 pixels, and the limit"):
        words.transform([np.broadcast_to(0, (20000, 20000))])
    with pytest.raises(ValueError, match="words, and the limit"):
        pf.VisualWords(10**9).fit([np.eye(9)])
    with pytest.raises(MemoryError, match="Learning the words"):
        pf.VisualWords(10**7, n_regions=10**6).fit([np.eye(9)] * 1000)


def test_transform_needs_a_fit():
    with pytest.raises(NotFittedError):
        pf.VisualWords().transform([np.eye(9)])
