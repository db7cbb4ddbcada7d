import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import percepfuse as pf
from percepfuse.plot.maps import plot_feature_maps

IMAGES = np.random.default_rng(0).random((6, 4, 6), np.float32).repeat(8, axis=1).repeat(8, axis=2)


def test_each_network_shows_the_image_its_maps_and_what_it_rebuilds():
    networks = [pf.ConvDeconv(channels, n_steps=5).fit(IMAGES) for channels in [(8, 4, 8), (4, 2, 4)]]
    figure = plot_feature_maps(networks, IMAGES[0])
    figure.savefig(io.BytesIO())
    assert [axes.get_ylabel() for axes in figure.axes if axes.get_ylabel()] == ["8-4-8", "4-2-4"]
    maps = networks[1].feature_maps(IMAGES[:1])[0]
    expected = [IMAGES[0], maps[..., 0], maps[..., 1], networks[1].reconstruct(IMAGES[:1])[0]]
    for axes, values in zip(figure.axes[6:], expected, strict=True):
        assert_array_equal(axes.images[0].get_array(), values)


def test_hogs_channels_are_named_and_may_be_limited():
    inverter = pf.DeconvInverter(4, n_steps=1).fit(IMAGES)
    titles = [axes.get_title() for axes in plot_feature_maps(inverter, np.ones((50, 41, 3)), max_maps=28).axes]
    assert len(titles) == 30
    assert [titles[k] for k in (0, 2, 20, 28, 29)] == ["Image", "20°", "20°, 200°", "Energy 0", "Rebuilt"]


def test_what_is_no_fitted_inverter_is_refused():
    with pytest.raises(NotFittedError):
        plot_feature_maps(pf.ConvDeconv(), IMAGES[0])
    with pytest.raises(TypeError, match="fitted inverter"):
        plot_feature_maps(IMAGES[0], pf.ConvDeconv())
