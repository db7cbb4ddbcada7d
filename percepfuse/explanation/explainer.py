"""A Boltzmann machine of ratings and image features, with an inverter that draws what it expects."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from .._frames import check_table, frame_library
from .._messages import warn
from .._progress import Callback, Monitor, fitting
from .._scaling import row_chunks
from .._state import export_columns, restore_columns
from .._validation import check_count, generator
from ..boltzmann.base import BoltzmannMachine
from ..boltzmann.rbm import RBM
from ..exceptions import SparseDataWarning
from ..images.collections import listed
from ..images.pixels import Shape, is_path
from ..inversion.base import Inverter
from ..inversion.networks.deconv import DeconvInverter
from .bends import Bends
from .colours import Palette, thumbnails, toned
from .components import Components
from .items import Items, with_images
from .real import RealItems
from .request import Request
from .result import Explanation
from .strips import infer_strips
from .summaries import Summaries, limits_of

PORTRAIT: Shape = (160, 160)
_FEWEST_ITEMS = 10
_MOST_IMAGES = 3000  # The inverter, the components and the real mean images come from at most this many images.
_ITEMS_A_COMPONENT = 4
_BINARY_UNITS = 8  # With more, the machine's expectations would be sampled rather than exact.
_MOST_LINEAR_UNITS = 64


class Explainer(BaseEstimator):
    """Show what rated attributes look like, by way of a Boltzmann machine of the ratings and the images' features.

    Each image's features, and a small colour picture of it, are reduced to their leading principal components, so that
    a few ratings do not drown among thousands of columns. To draw an attribute, it is clamped at each of several
    values, and the machine infers the components while the other ratings vary as they usually do with it. `inverter`
    turns the features into pictures, and the small picture gives them their tone and colour. A strip shows what goes
    with a rating in these images, which need not be what causes it.

    A saved or pickled explainer holds summaries of the ratings, and no item's own.

    Parameters
    ----------
    machine : RBM or DBM, optional
        A `literal` copy is trained. The default is an `RBM` with two more linear units than attributes, up to 64, and 8
        binary units, whose expectations are exact. With more binary units they are averages over many chains.
        Without linear units, strips are less faithful.
    inverter : inverter, optional
        One that is fitted is used as it is, and of any other a copy is trained. The default is `DeconvInverter`.
    n_components : int, default=100
        The most components, of which there is at most one for every four items.
    image_shape : (height, width), default=(160, 160)
        What images are scaled and cropped to, for the default inverter.
    random_state : int, Generator or RandomState, optional
        Seeds the components, and a machine or inverter that has no seed of its own.
    n_threads : int, optional
        By default, all that are allowed. It does not change the result.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    machine_ : RBM or DBM
        Its columns are the ratings, then their bends, then the components. A bend is how far a rating lies past a
        quartile, for those whose ends have a look of their own.
    inverter_ : inverter

    Examples
    --------
    >>> import percepfuse as pf
    >>> size = np.random.default_rng(0).uniform(4, 14, (200, 1))
    >>> discs = np.hypot(*np.mgrid[-16:16, -16:16]) < size[:, None]  # simulated
    >>> explainer = Explainer(inverter=pf.SVMInverter(), random_state=0).fit(size, discs)
    >>> explainer.explain(units=[0, 1], n_steps=5).pictures.shape
    (2, 5, 32, 32)
    """

    _palette: Palette | None  # None in a model that percepfuse 0.1 saved
    _real: RealItems | None  # None in any loaded model

    def __init__(
        self,
        *,
        machine: BoltzmannMachine | None = None,
        inverter: Inverter | None = None,
        n_components: int = 100,
        image_shape: Shape = PORTRAIT,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.machine = machine
        self.inverter = inverter
        self.n_components = n_components
        self.image_shape = image_shape
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, ratings: Any, images: Any, *, callback: Callback | None = None) -> Self:
        """Learn from rated items.

        Parameters
        ----------
        ratings : DataFrame or array of shape (n, p)
            A row for each item. NaN is a gap.
        images : folder, stack, or iterable of arrays or paths
            One image for each row, in order; or a folder whose files are named after the ids in the index of
            `ratings`. Warnings name the items and the files that are then left out.
        callback : callable, optional
            Called with a `Progress` as training goes on. If it returns True, training stops, and keeps what it has.
        """
        with fitting(self, callback) as monitor:
            self._train(*self._read(ratings, images), monitor)
        return self

    def fit_explain(
        self, ratings: Any, images: Any, attributes: Any = None, *, callback: Callback | None = None, **asked: Any
    ) -> Explanation:
        """Do `fit` and then `explain`, but refuse a mistyped request before the training rather than after it."""
        with fitting(self, callback) as monitor:
            table, images = self._read(ratings, images)
            n_units = [layer.n for layer in self._new_machine()._hidden_layers()]
            request = Request.of(self._names, limits_of(table), n_units, attributes, **asked)
            self._train(table, images, monitor)
        return self._answer(request)

    def explain(
        self,
        attributes: Any = None,
        *,
        units: int | Iterable[int] = (),
        layer: int = -1,
        given: Mapping[Any, float] | None = None,
        n_steps: int = 7,
        exaggerate: float = 1.0,
    ) -> Explanation:
        """Draw strips that run from the 2nd to the 98th percentile of each attribute or unit.

        Parameters
        ----------
        attributes : name or sequence of names, optional
            The columns to draw; positions if the ratings had no names. By default all, unless `units` are asked for.
        units : int or sequence of int
            Hidden units to draw, counting from 0. A unit is clamped as an attribute is; a binary one's value is its
            chance of being on.
        layer : int, default=-1
            The hidden layer of those units; by default the top one.
        given : mapping of name to value, optional
            Other attributes to hold fixed, in their own units. The steps, the change and the reliability are then those
            of what these leave of each attribute, and the change is scaled down by its reliability.
        n_steps : int, default=7
            The pictures in a strip.
        exaggerate : float, default=1
            Multiply the change along a strip, as a caricature does.

        Returns
        -------
        Explanation
        """
        check_is_fitted(self)
        asked: dict[str, Any] = {
            "units": units,
            "layer": layer,
            "given": given,
            "n_steps": n_steps,
            "exaggerate": exaggerate,
        }
        n_units = list(self.machine_._network.sizes[1:])
        return self._answer(Request.of(self._names, self._summaries.limits, n_units, attributes, **asked))

    def compare_with(self, ratings: Any, images: Any) -> Self:
        """Take the real mean images beneath the strips from these items, and learn nothing from them.

        After `fit` they come from the training items. A loaded model has none until this is called.

        Parameters
        ----------
        ratings, images
            As for `fit`, with the same attributes. They may be of other items, which puts the strips to a test.
        """
        check_is_fitted(self)
        table, images = self._read(ratings, images, reset=False)
        chosen, some = _sample(images, generator(self.random_state))
        features, small = self._describe(some)
        self._real = RealItems(Items(table[chosen], self._summaries.bends, self._scores(features, small)), small)
        return self

    @property
    def _names(self) -> list[str]:
        return list(map(str, getattr(self, "feature_names_in_", range(self.n_features_in_))))

    def _read(self, ratings: Any, images: Any, *, reset: bool = True) -> tuple[np.ndarray, Any]:
        """Check the settings, and return the ratings with an image for each row."""
        check_count(self.n_components, "n_components")
        if not isinstance(self.machine, BoltzmannMachine | None):
            raise TypeError(f"machine must be an RBM or a DBM, not a {type(self.machine).__name__}.")
        if not isinstance(self.inverter, Inverter | None):
            raise TypeError(f"inverter must be one of percepfuse's inverters, not a {type(self.inverter).__name__}.")
        ratings = ratings.to_frame() if hasattr(ratings, "to_frame") else ratings
        if frame_library(ratings) == "pandas":  # or labels that are numbers would be taken for positions
            ratings = ratings.rename(columns=str)
        elif frame_library(ratings) is None and np.ndim(ratings) == 1:
            ratings = np.reshape(ratings, (-1, 1))
        if is_path(images):
            ratings, images = with_images(ratings, images, self.n_threads)
        table, images = check_table(self, ratings, reset=reset), listed(images)
        if len(images) != len(table):
            raise ValueError(f"There are {len(table):,} rows of ratings, but {len(images):,} images.")
        if len(table) < _FEWEST_ITEMS:
            raise ValueError(f"Explaining takes at least {_FEWEST_ITEMS} rated images, and there are {len(table)}.")
        return np.array(table, np.float64), images

    def _new_machine(self) -> BoltzmannMachine:
        # Only in a literal machine do the hidden units hold the correlations, which are what the strips draw.
        if self.machine is not None:
            return clone(self.machine).set_params(literal=True)
        # With one sweep or small variances, chains mix badly, and the binary units learn wrong probabilities.
        n_linear = min(self.n_features_in_ + 2, _MOST_LINEAR_UNITS)
        return RBM(_BINARY_UNITS, n_linear=n_linear, literal=True, k=3, min_variance=0.2)

    def _new_inverter(self) -> Inverter:
        if self.inverter is not None:
            return clone(self.inverter)
        return DeconvInverter(image_shape=self.image_shape)

    def _train(self, table: np.ndarray, images: Any, monitor: Monitor) -> None:
        rng = generator(self.random_state)
        seeds = rng.integers(2**32, size=2).tolist()
        chosen, some = _sample(images, rng)
        if self.inverter is not None and self.inverter.__sklearn_is_fitted__():
            self.inverter_ = self._set_to_run(copy.copy(self.inverter), seeds[0])
        else:
            self.inverter_ = self._set_to_run(self._new_inverter(), seeds[0]).fit(some, callback=monitor.report)
        features, small = self._describe(some)
        self._palette = palette = Palette.of(features, small, self.inverter_.image_shape_)
        most = min(self.n_components, len(table) // _ITEMS_A_COMPONENT)
        self._components = Components.of(palette.joined(features, small), most, rng)
        chunks = row_chunks(len(images), 1, _MOST_IMAGES)
        parts = [(features, small)] if len(some) == len(images) else (self._describe(images[rows]) for rows in chunks)
        scores = np.concatenate([self._scores(*part) for part in parts])
        items = Items(table, Bends.of(table, scores), scores)
        self.machine_ = self._set_to_run(self._new_machine(), seeds[1])
        self.machine_.fit(items.table(), callback=monitor.report)
        self._summaries = Summaries.of(items, self.machine_, self.n_threads)
        self._real = RealItems(Items(table[chosen], items.bends, scores[chosen]), small)

    def _describe(self, images: Any) -> tuple[np.ndarray, np.ndarray]:
        """The images' features and their thumbnails."""
        features = np.asarray(self.inverter_.transform(images))
        return features, thumbnails(images, self.inverter_.image_shape_, self.n_threads)

    def _scores(self, features: np.ndarray, small: np.ndarray) -> np.ndarray:
        return self._components.scores(self._palette.joined(features, small) if self._palette else features)

    def _set_to_run(self, part: Any, seed: int) -> Any:
        """Pass on the settings that a machine or an inverter leaves open."""
        return part.set_params(
            random_state=seed if part.random_state is None else part.random_state,
            n_threads=self.n_threads if part.n_threads is None else part.n_threads,
            verbose=self.verbose or part.verbose,
        )

    def _answer(self, request: Request) -> Explanation:
        strips = infer_strips(self.machine_, self._summaries, self._names, request)
        names, notes, values, scores, shares = zip(*strips, strict=True)
        middles = np.mean(scores, axis=1, keepdims=True)
        scores = middles + request.exaggerate * (np.array(scores) - middles)
        vectors = self._components.features(np.concatenate(scores))
        features = vectors[:, : self.inverter_._n_features_out]
        drawn = {"features": features, "pictures": self.inverter_.inverse_transform(features)}
        if self._palette:
            drawn["colours"] = self._palette.colours_in(vectors)
            drawn["pictures"] = toned(drawn["pictures"], drawn["colours"])
        drawn = {key: x.reshape(len(names), request.n_steps, *x.shape[1:]) for key, x in drawn.items()}
        if self._real:
            drawn["real"] = self._real.means(self.machine_, request, np.array(values))
        found = Explanation(names, notes, np.array(values), reliability=np.array(shares), explainer=self, **drawn)
        if weak := ", ".join(repr(names[k]) for k in np.flatnonzero(found.unreliable)):
            beyond = " beyond what is given" if request.given else ""
            warn(f"The images say little about {weak}{beyond}: most of the trend is noise.", SparseDataWarning)
        return found

    def __getstate__(self) -> dict[str, Any]:
        """Leave the items out of a pickle, as `save` does."""
        return {key: None if key == "_real" else value for key, value in super().__getstate__().items()}

    def _export(self) -> dict[str, Any]:
        check_is_fitted(self)
        parts = {"machine": self.machine_, "inverter": self.inverter_, "components": vars(self._components)}
        palette = self._palette and vars(self._palette)
        return export_columns(self) | parts | {"palette": palette, "summaries": self._summaries.export()}

    def _restore(self, state: Mapping[str, Any]) -> None:
        restore_columns(self, state)
        machine, inverter = state["machine"], state["inverter"]
        for part, kind in ((machine, BoltzmannMachine), (inverter, Inverter)):
            if not (isinstance(part, kind) and part.__sklearn_is_fitted__()):
                raise ValueError(f"The saved model has no fitted {kind.__name__}.")
        self._palette = Palette.restore(state["palette"]) if state.get("palette") else None
        n_values = inverter._n_features_out + (self._palette.n_values if self._palette else 0)
        self._components = Components.restore(state["components"], n_values)
        p, k = self.n_features_in_, len(self._components.axes)
        if "ratings" in state:  # percepfuse 0.1 saved the items themselves.
            summaries = Summaries.of(Items.restore(state, p, k), machine, self.n_threads)
            self._summaries = replace(summaries, calibrated=False)
        else:
            self._summaries = Summaries.restore(state["summaries"], p, k, list(machine._network.sizes[1:]))
        if machine.n_features_in_ != self._summaries.n_rated_columns + k:
            raise ValueError("The saved machine does not fit the saved summaries and components.")
        self.machine_, self.inverter_, self._real = machine, inverter, None


def _sample(images: Any, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
    """The positions of as many of the `listed` images as are held in memory at once, and those images."""
    chosen = np.sort(rng.permutation(len(images))[:_MOST_IMAGES])
    return chosen, images[chosen] if isinstance(images, np.ndarray) else [images[i] for i in chosen]
