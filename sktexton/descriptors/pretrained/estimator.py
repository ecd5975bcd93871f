"""A pretrained network as a transformer."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ...images import ImageSource, Picture, open_picture
from .._base import ImageTransformer
from .files import DINOV2, SIDE, SIGLIP, Model, check_model, revision_of, supports_text
from .networks import PictureNetwork, picture_network, text_network

# With the model of "siglip", a subject is taken to be absent if no cosine reaches this. Tuned on
# Wang and DTD-10, with the subjects that their benchmark lists.
MIN_SIGLIP_COSINE = 0.09


class PretrainedModel(NamedTuple):
    """A descriptor's network. Nothing is loaded until it is needed."""

    name: Model
    revision: str | None
    device: Any = None

    def current_revision(self, known: str | None = None) -> str:
        """Return a hash of a folder's files. A model from the hub stays at a known commit."""
        return revision_of(self.name, known)

    def supports_text(self) -> bool:
        return supports_text(self.name, self.revision)

    def describe_text(self, text: str) -> np.ndarray:
        """SigLIP and CLIP were trained on lower case. No tokenizer takes a lone surrogate."""
        text = " ".join(text.encode(errors="replace").decode().lower().split())
        return text_network(self.name, self.revision, self.device).describe(text)

    @property
    def min_text_cosine(self) -> float:
        """An image under this does not show a text's subject. Each model has a scale of its own."""
        return MIN_SIGLIP_COSINE if self.name == SIGLIP else -np.inf


class PretrainedEmbedding(ImageTransformer):
    """The pooled output of a pretrained network, as a unit vector. Compare the vectors by cosine.

    DINOv2, SigLIP, timm's MobileNetV4-small and ONNX files run on ONNX Runtime, and need the
    ``onnx`` extra. Any other model of transformers runs on PyTorch, and needs the ``neural`` extra.
    The first `fit` downloads the model from the Hugging Face Hub. A model of pictures alone that
    takes 224x224 sees each image whole, squeezed to that, and MobileNet sees it without any plain
    borders. Any other, such as CLIP or SigLIP, sees what its own processor makes.

    Parameters
    ----------
    model : str or path, default="facebook/dinov2-small"
        A name on the hub, a folder that ``save_pretrained`` wrote, or
        :ref:`a file that ends in .onnx <other-networks>`. The weights of the first two must be in
        safetensors files, and no code that comes with them is run. One that lacks weights for its
        pooled output, as a ViT for classification does, is refused.
    device : str or torch.device, default=None
        Where PyTorch runs a model of transformers, such as "cpu" or "cuda:1". With None, ONNX
        Runtime uses the CPU, and PyTorch uses a GPU if one works.
    n_jobs : int, default=None
        The number of threads that read images, and that run MobileNet. A larger network has a
        thread for each core, or as many as ``OMP_NUM_THREADS`` says, and in a forked process one.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    revision_ : str
        The hub's commit, or a hash of the local files. `transform` keeps to it.

    See Also
    --------
    TextonEmbedding : Its ``model`` puts such a network beside the textons, which ranks better.
    NeighborProjection : Fits any vectors to a collection, without labels.

    References
    ----------
    .. [1] M. Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision",
       arXiv:2304.07193, 2023, as the README of the authors' code presents it.

    Examples
    --------
    >>> from sktexton import PretrainedEmbedding
    >>> from sktexton.datasets import load_samples
    >>> PretrainedEmbedding().fit_transform(load_samples().data[:2]).shape  # doctest: +SKIP
    (2, 384)
    """

    n_pixels = SIDE * SIDE
    device: Any = None
    revision_: str | None
    cacheable = True
    runtime_parameters = "n_jobs", "verbose", "device"  # Another machine may lack this one's.

    def __init__(
        self,
        model: Model = DINOV2,
        *,
        device: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    def check_parameters(self) -> None:
        check_model(self.model)
        if not re.fullmatch(r"[A-Za-z]+(:\d+)?", str(self.device)):
            raise ValueError(f"device must be a name such as 'cuda:0'; got {self.device!r}.")
        super().check_parameters()

    def transform_text(self, texts: Iterable[str]) -> np.ndarray:
        """Return vectors for text queries, that compare with those of `transform`.

        The model must be a CLIP or a SigLIP. Its network for text is loaded at the first call.

        Parameters
        ----------
        texts : list of str
            Case does not matter. A text past the model's length, of 64 tokens or so, is cut.

        Returns
        -------
        vectors : ndarray of shape (n_texts, n_features)
        """
        check_is_fitted(self)
        is_list = isinstance(texts, Iterable) and not isinstance(texts, str)
        texts = list(texts) if is_list else []
        if not texts or not all(isinstance(text, str) for text in texts):
            raise ValueError("texts must be a list of one or more strings.")
        if not (model := self.pretrained_model()).supports_text():
            raise ValueError(
                f"The model {self.model!r} does not support text queries. {SIGLIP!r} does."
            )
        return np.stack([model.describe_text(text) for text in texts])

    def pretrained_model(self) -> PretrainedModel:
        return PretrainedModel(self.model, getattr(self, "revision_", None), self.device)

    def set_first_stage(self, n_pixels: int | None, revision: str | None) -> None:
        self.n_pixels_, self.revision_ = n_pixels, revision

    def describe(self, rgb: np.ndarray) -> np.ndarray:
        with open_picture(rgb) as picture:
            return self.describe_picture(picture)

    def describe_picture(self, picture: Picture) -> np.ndarray:
        return self._network().describe(picture)

    def feature_names(self) -> list[str]:
        return [f"pretrained_{i}" for i in range(self._network().width)]

    def _network(self) -> PictureNetwork:
        return picture_network(self.model, self.revision_, self.device)

    def _start_fit(self, X: Any) -> list[ImageSource]:
        images = super()._start_fit(X)
        self.revision_ = revision_of(self.model)
        return images
