import io

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import percepfuse as pf
from percepfuse.plot.atoms import plot_atoms


@pytest.mark.parametrize(("variant", "patch_size"), [("felzenszwalb", 3), ("dalal", 2)])
def test_the_most_used_pair_comes_first_with_its_glyphs_beside_its_pixels(variant, patch_size):
    images = np.random.default_rng(0).random((4, 40, 40))
    model = pf.PairedDictionary(7, patch_size=patch_size, n_iter=2, variant=variant, random_state=0).fit(images)
    figure = plot_atoms(model, n_columns=3)
    figure.savefig(io.BytesIO(), dpi=30)
    sheet = np.asarray(figure.axes[0].images[0].get_array())
    assert sheet.shape == (3 * 84 - 12, 3 * 156 - 12)
    assert sheet[:72, :72].min() == 0
    places = ((np.arange(8 * patch_size) + 0.5) * 9 / patch_size).astype(int)
    assert pf.ncc(sheet[places][:, 72 + places], model.image_atoms_[model.usage_.argmax()]) > 0.999
    assert "7 of 7" in figure.axes[0].get_title()


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        plot_atoms(pf.PairedDictionary())
