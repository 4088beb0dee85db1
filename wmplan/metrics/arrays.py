"""Input checks, so that no metric returns a plausible number for invalid input."""

import numpy as np
from numpy.typing import ArrayLike


def finite(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, np.float64)
    if array.size == 0 or not np.isfinite(array).all():
        raise ValueError(f"{name} must be non-empty and finite.")
    return array


def matched(**named: ArrayLike) -> list[np.ndarray]:
    arrays = [finite(name, values) for name, values in named.items()]
    if len({array.shape for array in arrays}) > 1:
        raise ValueError(f"{' and '.join(named)} must have one shape, not {[a.shape for a in arrays]}.")
    return arrays
