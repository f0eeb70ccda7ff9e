"""What a prompt says by itself, if all that is known of its task is that it is linear.

`loads` holds the prompt's loads as rows, and then the queries. `noise` is a variance.
"""

import numpy as np
from numpy.typing import NDArray

ROUND_OFF = 1e-14  # relative
MARGIN = 10  # on a variance that is estimated from few values


def regression(loads: NDArray, pairs: int, noise: float) -> tuple[NDArray, NDArray]:
    """For a linear function with standard normal weights: the gains that take its noisy values on the prompt to
    those at the queries, and the variances that are left."""
    left, sizes, right = np.linalg.svd(loads[:pairs], full_matrices=False)
    gains = loads[pairs:] @ right.T * sizes / (sizes**2 + noise) @ left.T
    return gains, np.sum((loads[pairs:] - gains @ loads[:pairs]) ** 2, 1) + noise * np.sum(gains**2, 1)


def pseudo_inverse(loads: NDArray, u: NDArray, noise: float) -> tuple[NDArray, NDArray]:
    """Its answers and their variances. Leaving out each pair in turn shows the error per unit of unspanned load."""
    pairs = len(u)
    ridge = (ROUND_OFF * np.linalg.norm(loads[:pairs])) ** 2
    gains, unspanned = regression(loads, pairs, ridge)
    left, sizes, _ = np.linalg.svd(np.linalg.qr(loads[:pairs].T, "r").T)
    root = left / np.sqrt(np.pad(sizes**2, (0, pairs - len(sizes))) + ridge)  # of the inverse Gram matrix
    squares = np.mean((root @ (root.T @ u)) ** 2 / np.sum(root**2, 1, keepdims=True), 0)
    # Where the loads nearly cancel, u is all noise or more. Short training prompts cannot show so low a level.
    noise = min(noise, MARGIN * np.mean((left[:, 3 * pairs // 4 :].T @ u) ** 2))
    return gains @ u, np.outer(unspanned, _pointwise(squares)) + noise * np.sum(gains**2, 1, keepdims=True)


def ignorance(loads: NDArray, departures: NDArray, noise: float) -> tuple[NDArray, NDArray]:
    """The departures from the usual operator at the queries, and their variances, if on any load that the prompt
    does not span the task may depart by as much as it does on the prompt."""
    squares = np.sum(departures**2, 0) / np.sum(loads[: len(departures)] ** 2)
    gains, left = regression(squares.mean() ** 0.5 * loads, len(departures), noise)
    return gains @ departures, np.outer(left, _pointwise(squares) / (squares.mean() or 1))


def _pointwise(squares: NDArray) -> NDArray:
    """A few pairs may miss a point by chance, so the mean over the points is added to each."""
    return squares + squares.mean()
