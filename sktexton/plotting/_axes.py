"""What the displays share."""

from typing import Any

import numpy as np


def axes_grid(ax: Any, shape: tuple[int, int], size: tuple[float, float], **options: Any) -> Any:
    """Return the caller's axes in the given shape, or those of a new figure of ``size`` inches."""
    if ax is not None:
        if np.size(ax) != shape[0] * shape[1]:
            raise ValueError(f"ax must hold {shape[0]} by {shape[1]} axes; got {np.size(ax)}.")
        return np.reshape(ax, shape)
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "Plotting needs Matplotlib, which comes with the 'plot' extra, sktexton[plot]."
        ) from error
    return plt.subplots(*shape, figsize=size, squeeze=False, layout="constrained", **options)[1]


def as_text(value: Any) -> str:
    """Keep Matplotlib from reading a user's dollar signs as mathematics."""
    return str(value).replace("$", r"\$")


def protocol(X: Any) -> str:
    return "leave-one-out" if X is None else "given queries"
