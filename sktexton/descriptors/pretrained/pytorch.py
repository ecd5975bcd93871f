"""Runs any other model of transformers, and any model on a chosen device, on PyTorch."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...images import Picture
from .files import SIDE, TOKENIZER_FILES, ModelError, damaged, first_line, reporting_errors

# The classes of transformers for each half of a model of pictures and text, by its model_type.
HALVES = {
    "clip": {"vision": "CLIPVisionModelWithProjection", "text": "CLIPTextModelWithProjection"},
    "siglip": {"vision": "SiglipVisionModel", "text": "SiglipTextModel"},
    "siglip2": {"vision": "Siglip2VisionModel", "text": "Siglip2TextModel"},
}

_lock = threading.Lock()  # PyTorch has threads of its own, so its callers take turns.
_is_forked = False


class Network:
    """One network, on its device. A subclass says what it takes."""

    def __init__(self, folder: Path, half: str, device: str | None) -> None:
        import torch

        if _is_forked:  # OpenMP would wait for the parent's threads.
            torch.set_num_threads(1)
        with _loading(folder):
            self._model, missing = _read_weights(folder, half)
            self._prepare(folder)
            trial = self._trial_inputs()
            vector = self._run(trial)
        if not np.isfinite(vector).all():
            lacking = ", ".join(missing[:3]) or "finite ones"
            raise ModelError(
                f"{str(folder)!r} lacks weights that its vectors need ({lacking}), so they would "
                "be random. Choose another model, and describe again what this one has described"
            )
        self.width = len(vector)
        try:
            if (chosen := device or torch.accelerator.current_accelerator(True) or "cpu") != "cpu":
                self._model.to(chosen)
                self._run(trial)
        except Exception as error:  # A driver, a build or the memory may each be at fault.
            if device is not None:
                message = f"PyTorch cannot use the device {device!r}: {first_line(error)}"
                raise ModelError(message) from error
            self._model = _read_weights(folder, half)[0]

    def _prepare(self, folder: Path) -> None:
        raise NotImplementedError

    def _trial_inputs(self) -> Any:
        raise NotImplementedError

    def _run(self, inputs: Any) -> np.ndarray:
        import torch

        with torch.inference_mode():
            output = self._model(**{k: v.to(self._model.device) for k, v in inputs.items()})
        pooled = output.get("image_embeds", output.get("text_embeds"))
        vector = (output.pooler_output if pooled is None else pooled).cpu().numpy().ravel()
        return vector / np.linalg.norm(vector)


class PictureNetwork(Network):
    """A model's own processor prepares each picture, with one exception.

    A model of pictures alone that takes 224x224 sees each one whole, squeezed to that. Its
    processor would cut the edges off, and a product may lie there.
    """

    def describe(self, picture: Picture) -> np.ndarray:
        n_pixels = SIDE * SIDE if self._is_squeezed else min(self._n_pixels, picture.area)
        image = Image.fromarray(picture.reduced(n_pixels))
        with _lock:
            return self._run(self._inputs(image, self._is_squeezed))

    def _prepare(self, folder: Path) -> None:
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        self._processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        blank, self._is_squeezed = Image.new("RGB", (SIDE, SIDE)), False
        if not any(type(self._model).__name__ in each.values() for each in HALVES.values()):
            with suppress(ValueError, RuntimeError):  # It takes one size only.
                self._run(self._inputs(blank, is_squeezed=True))
                self._is_squeezed = True
        # With twice the sides that it keeps, the processor's own filter decides what it sees.
        self._n_pixels = 4 * max(self._inputs(blank, False)["pixel_values"].numel() // 3, SIDE**2)

    def _trial_inputs(self) -> Any:
        return self._inputs(Image.new("RGB", (SIDE, SIDE), "grey"), self._is_squeezed)

    def _inputs(self, image: Image.Image, is_squeezed: bool) -> Any:
        if is_squeezed:
            image = image.resize((SIDE, SIDE), Image.Resampling.BICUBIC)
            options = {"do_resize": False, "do_center_crop": False}
            return self._processor(image, return_tensors="pt", **options)
        return self._processor(image, return_tensors="pt", input_data_format="channels_last")


class TextNetwork(Network):
    def describe(self, text: str) -> np.ndarray:
        with _lock:
            return self._run(self._inputs(text))

    def _prepare(self, folder: Path) -> None:
        from transformers import AutoTokenizer

        for name in TOKENIZER_FILES:  # Without them, transformers makes one that knows no word.
            (folder / name).stat()
        self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)

    def _trial_inputs(self) -> Any:
        return self._inputs("a photo")

    def _inputs(self, text: str) -> Any:
        """SigLIP was trained on texts of one length, with no mask. CLIP is as happy."""
        length = self._model.config.max_position_embeddings
        options = {"padding": "max_length", "truncation": True, "max_length": length}
        return {"input_ids": self._tokenizer(text, return_tensors="pt", **options)["input_ids"]}


def _read_weights(folder: Path, half: str) -> tuple[Any, list[str]]:
    """Return one half of a model, and the names of the weights that its files lack.

    Those are made NaN, so that a trial shows whether they are used.
    """
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    cls: Any = transformers.AutoModel
    if config.model_type in HALVES:
        cls = getattr(transformers, HALVES[config.model_type][half])
        whole, config = config, getattr(config, f"{half}_config")
        config.projection_dim = getattr(whole, "projection_dim", None) or config.hidden_size
    elif half == "text":
        raise ValueError(f"it is a {config.model_type}, and text needs a CLIP or a SigLIP")
    options = {"trust_remote_code": False, "use_safetensors": True, "dtype": torch.float32}
    model, report = cls.from_pretrained(folder, config=config, output_loading_info=True, **options)
    missing = sorted(report["missing_keys"])
    for name, values in model.state_dict().items():
        if name in missing and values.is_floating_point():
            values.fill_(torch.nan)
    return model, missing


@contextmanager
def _loading(folder: Path) -> Iterator[None]:
    """Keep transformers quiet, as it would report the other half's weights in every search."""
    from safetensors import SafetensorError
    from transformers.utils import logging

    had_bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        with reporting_errors(folder, "transformers"):
            try:
                yield
            except SafetensorError as error:
                raise damaged(folder, error) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _after_fork() -> None:
    global _lock, _is_forked
    _lock, _is_forked = threading.Lock(), True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
