"""The base class of the image transformers. It owns input, threads, the cache and progress."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from .._cache import cached
from .._kernels.resampling import content_box
from .._progress import progress, showing_progress
from .._validation import check_integer, check_n_jobs
from ..images import MAX_PIXELS, ImageSource, Picture, as_image_list, count_readers, map_chunks

if TYPE_CHECKING:
    from .pretrained import PretrainedModel

BATCH_SIZE = 2**16  # Features may be far larger than the vectors that they become.
SMALL_FILE_BYTES = 200_000  # Hashing such a file is quicker than parsing its header again.
# Python and scikit-learn keep their own state, such as the choice of output, under such names.
INTERNAL = "__", "_abc", "_skl", "_metadata_request", "_parent_callback"

SHARED_PARAMETERS = """n_pixels : "auto", int or None, default="auto"
        Counts grow with an image, so one that is over 1.25 times larger or smaller than this
        area is resampled to it, keeping its shape. "auto" is the median area seen by `fit`,
        which leaves a collection of one size untouched. None never resamples.
    n_jobs : int, default=None
        The number of threads, or of workers under a joblib backend. -1 is all of them.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    n_pixels_ : int or None
        The area that images are resampled to."""


class ImageTransformer(TransformerMixin, BaseEstimator, ABC):
    """The base of a descriptor, which maps each image of a list to one row of features.

    A subclass supplies `describe` and `feature_names`. It may also override `check_parameters`
    and `min_side`, and `describe_picture` to choose its own working size. An index records the
    class attribute `version`, so raise that whenever a change gives other values. The parameters
    below are added to a subclass's own ``__init__``, unless it has them or fixes them as class
    attributes.

    A descriptor works in two stages. `picture_features` extracts what depends on one image alone.
    A descriptor that learns from the collection does so from those features, never from the files,
    by overriding `positions_to_fit`, `fit_on_features` and `features_to_vectors`. An index stores
    the first stage's features, and runs the second through these same methods. It compares the
    vectors by the class attribute ``default_metric``, unless it is told otherwise.

    The first stage is :func:`cached <sktexton.clear_cache>` for a class that sets ``cacheable =
    True``, which is not inherited. Set it if the features depend only on the image and on the
    descriptor's attributes. List those that only the second stage uses in
    ``second_stage_attributes``, so that a change to them extracts nothing again.

    Parameters
    ----------
    {shared parameters}

    See Also
    --------
    read_image : How each image is read.
    clear_cache : Empties the feature cache.

    Examples
    --------
    >>> import numpy as np
    >>> from sktexton import ImageTransformer
    >>> class MeanColor(ImageTransformer):
    ...     def describe(self, rgb):
    ...         return rgb.mean(axis=(0, 1))
    ...     def feature_names(self):
    ...         return ["red", "green", "blue"]
    >>> MeanColor().fit_transform([np.ones((4, 4))])
    array([[255., 255., 255.]])
    """

    n_pixels: int | str | None = "auto"
    n_jobs: int | None = None
    verbose: bool = False
    n_pixels_: int | None
    version: Any = 1
    cacheable: ClassVar[bool] = False
    second_stage_attributes: ClassVar[tuple[str, ...]] = ()
    default_metric: ClassVar[str] = "cosine"
    suits_graph: ClassVar[bool] = True  # Whether `GraphReRanker` improves its ranking.
    feature_dtype: ClassVar[str] = "<f4"  # As an index stores them. "i1" is the only other choice.
    runtime_parameters: ClassVar[tuple[str, ...]] = "n_jobs", "verbose"  # They change no value.

    __doc__ = __doc__ and __doc__.replace("{shared parameters}", SHARED_PARAMETERS)

    def __init__(
        self,
        *,
        n_pixels: int | str | None = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_pixels = n_pixels
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__:
            cls.__doc__ = cls.__doc__.replace("{shared parameters}", SHARED_PARAMETERS)
        cls.cacheable = vars(cls).get("cacheable", False)
        if (init := _with_shared_parameters(cls)) is not cls.__init__:
            cls.__init__ = init  # type: ignore[method-assign]

    @abstractmethod
    def describe(self, rgb: np.ndarray) -> np.ndarray:
        """Return the features of one read-only array of 8-bit RGB, which has the working size."""

    @abstractmethod
    def feature_names(self) -> list[str]:
        """Return a name for each output column."""

    def describe_picture(self, picture: Picture) -> np.ndarray:
        """Bring an open image to the working size, and return its features."""
        return self.describe(picture.resampled(self.n_pixels_, self.min_side()))

    def picture_features(self, picture: Picture) -> np.ndarray:
        """The first stage: return the features that depend on this open image alone."""
        return self.describe_picture(picture)

    def positions_to_fit(self, n_images: int) -> np.ndarray:
        """Return the positions of the images that `fit_on_features` needs. By default, none."""
        return np.arange(0)

    def fit_on_features(self, features: np.ndarray) -> None:
        """The second stage: learn from the features of the images at `positions_to_fit`."""

    def features_to_vectors(self, features: np.ndarray) -> np.ndarray:
        """Turn rows of features into rows of the output. By default, they are that already."""
        return features

    def feature_length(self) -> int:
        """Return the number of values that `picture_features` gives."""
        return len(self.feature_names())

    def set_first_stage(self, n_pixels: int | None, revision: str | None) -> None:
        """Take the working size and any model's revision from an index, in place of `fit`."""
        self.n_pixels_ = n_pixels

    def get_fit(self) -> dict[str, np.ndarray]:
        """Return the arrays that the second stage has learned, which an index keeps as float32.

        By default, those are the ``second_stage_attributes`` that end in an underscore.
        """
        return {name: np.asarray(getattr(self, name)) for name in self._learned_attributes()}

    def set_fit(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Take back what `get_fit` gave. Raise a ValueError if the arrays have the wrong size."""
        for name in self._learned_attributes():
            setattr(self, name, arrays[name])

    def _learned_attributes(self) -> list[str]:
        return [name for name in self.second_stage_attributes if name.endswith("_")]

    def without_color(self) -> "ImageTransformer | None":
        """Return a descriptor that ignores colour and takes the same features, if there is one."""
        return None

    def sees_color(self) -> bool:
        """Tell whether the same design in other colours counts as another object."""
        return True

    def unfitted_vectors(self, features: np.ndarray) -> np.ndarray | None:
        """Return vectors that need no fit, if unrelated images have a cosine of about 0 in them."""
        return None

    def pretrained_model(self) -> "PretrainedModel | None":
        """Return the network that the parameter ``model`` names, if the descriptor runs one."""
        return None

    def network_vectors(self, features: np.ndarray) -> np.ndarray:
        """Return that network's own part of some features, which a text query compares with."""
        return features

    def check_parameters(self) -> None:
        """Raise a ValueError that names a bad parameter. `fit` calls this first."""
        check_n_jobs(self.n_jobs)
        if not isinstance(self.verbose, int | np.bool_):
            raise ValueError(f"verbose must be True or False; got {self.verbose!r}.")
        if self.n_pixels not in ("auto", None):
            name = "n_pixels, unless 'auto' or None,"
            check_integer(self.n_pixels, name, self.min_side() ** 2, MAX_PIXELS)

    def min_side(self) -> int:
        """Return the fewest pixels that each side of an image needs."""
        return 2

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters and learn the working size and any second stage.

        Parameters
        ----------
        X : list, array or Series of shape (n_images,)
            Paths, bytes, binary files, PIL images or arrays, of any sizes. See `read_image`.
        y : ignored

        Returns
        -------
        self
        """
        images = self._start_fit(X)
        if len(positions := self.positions_to_fit(len(images))):
            with showing_progress(self.verbose):
                self.fit_on_features(self._extract(images, positions))
        return self

    def _start_fit(self, X: Any) -> list[ImageSource]:
        self.check_parameters()
        images = as_image_list(X)
        if isinstance(self.n_pixels, str):
            self.n_pixels_ = int(np.median(_areas(images, self.cacheable)))
        else:
            self.n_pixels_ = self.n_pixels
        return images

    def transform(self, X: Any) -> np.ndarray:
        """Return a feature vector for each image.

        Parameters
        ----------
        X : list, array or Series of shape (n_images,)
            Paths, bytes, binary files, PIL images or arrays, of any sizes. See `read_image`.

        Returns
        -------
        features : ndarray of shape (n_images, n_features)
        """
        self.check_parameters()
        check_is_fitted(self)
        images = as_image_list(X)
        batches = [
            self.features_to_vectors(self._extract(images, range(len(images))[batch]))
            for batch in gen_batches(len(images), BATCH_SIZE)
        ]
        return np.concatenate(batches) if batches[1:] else batches[0]

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and transform the same images, extracting each one's features once."""
        cls = type(self)
        if cls.fit is ImageTransformer.fit and cls.transform is ImageTransformer.transform:
            return self.features_to_vectors(self.fit_and_extract(X))
        # A stream can be read only once. A data frame stays one, since the subclass may expect it.
        images = X if hasattr(X, "columns") else as_image_list(X)
        vectors: Any = self.fit(images, y).transform(images)
        # With pandas output, that frame has the positions in the list for its index.
        if hasattr(vectors, "iloc") and hasattr(X, "iloc"):
            vectors.index = X.index
        return vectors

    def fit_and_extract(self, X: Any) -> np.ndarray:
        """Fit both stages, and return the first stage's features of all the images."""
        images = self._start_fit(X)
        features = self._extract(images, range(len(images)))
        if len(positions := self.positions_to_fit(len(images))):
            with showing_progress(self.verbose):
                self.fit_on_features(features[positions])
        return features

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns. `input_features` is ignored."""
        check_is_fitted(self)
        return np.asarray(self.feature_names(), dtype=object)

    def _extract(self, images: list[ImageSource], positions: Any) -> np.ndarray:
        """Return a row of features for the image at each of the positions."""
        numbered = [(images[i], i) for i in positions]
        name, start = type(self).__name__, 0
        n_jobs = count_readers(self.n_jobs, getattr(self, "n_pixels_", None))
        with showing_progress(self.verbose), progress(name, total=len(numbered)) as bar:
            bar.leave = bool(self.verbose)  # As one step of a larger job, it is erased.
            for chunk in map_chunks(partial(_extract_chunk, self), numbered, n_jobs):
                if start == 0:
                    rows = np.empty((len(numbered), *chunk.shape[1:]), chunk.dtype)
                rows[start : start + len(chunk)] = chunk
                start += len(chunk)
                bar.update(len(chunk))
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def content_of(picture: Picture, n_pixels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return enough pixels, and the (top, bottom, left, right) inside their plain borders."""
    rgb = picture.reduced(n_pixels)
    box = content_box(rgb)
    share = (box[1] - box[0]) * (box[3] - box[2]) / (rgb.size / 3)
    if rgb.size / 3 < min(0.75 * n_pixels / share, picture.area):  # The borders took too much.
        rgb = picture.reduced(n_pixels / share)
        box = content_box(rgb)
    return rgb, box


def _extract_chunk(
    descriptor: ImageTransformer, numbered: Sequence[tuple[ImageSource, int]]
) -> np.ndarray:
    """This may run in another process, and then uses that one's cache."""
    settings = _first_stage_settings(descriptor) if descriptor.cacheable else None
    features_of = cached(descriptor.picture_features, settings)
    return np.stack([features_of(source, position) for source, position in numbered])


def _first_stage_settings(descriptor: ImageTransformer) -> list[Any]:
    """Return a descriptor's class, with all its own attributes and its classes' plain ones."""
    attributes: dict[str, Any] = {}
    classes = type(descriptor).__mro__
    for cls in reversed(classes[: classes.index(ImageTransformer)]):
        attributes |= {k: v for k, v in vars(cls).items() if not hasattr(v, "__get__")}
    attributes |= vars(descriptor)
    unused = {"n_jobs", "verbose", *descriptor.second_stage_attributes}
    names = [name for name in attributes if name not in unused and not name.startswith(INTERNAL)]
    return [type(descriptor), [(name, attributes[name]) for name in sorted(names)]]


def _areas(images: list[ImageSource], use_cache: bool) -> list[np.ndarray]:
    """Return each image's number of pixels. Only for a file does that take a look at its header."""
    of_file = cached(attrgetter("area"), "area" if use_cache else None, SMALL_FILE_BYTES)
    of_other = cached(attrgetter("area"), None)
    return [
        (of_other if hasattr(image, "size") else of_file)(image, position)
        for position, image in enumerate(images)
    ]


def _with_shared_parameters(cls: type[ImageTransformer]) -> Callable[..., None]:
    """Return a subclass's ``__init__``, with ``n_pixels``, ``n_jobs`` and ``verbose`` added.

    scikit-learn finds an estimator's parameters in that signature alone.
    """
    init = cls.__init__
    signature = inspect.signature(init)
    subclasses = [each for each in cls.__mro__ if each is not ImageTransformer]
    added = {
        name: parameter
        for name, parameter in inspect.signature(ImageTransformer.__init__).parameters.items()
        if parameter.kind == parameter.KEYWORD_ONLY
        and name not in signature.parameters
        and not any(name in vars(each) for each in subclasses)
    }
    if not added:
        return init

    @wraps(init)
    def __init__(self: ImageTransformer, *args: Any, **kwargs: Any) -> None:
        shared = {name: kwargs.pop(name) for name in added if name in kwargs}
        init(self, *args, **kwargs)
        self.__dict__.update(shared)

    parameters = sorted([*signature.parameters.values(), *added.values()], key=attrgetter("kind"))
    __init__.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return __init__
