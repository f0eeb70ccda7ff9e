"""The oracle for the task of Cole et al.: it knows the equation, the law of its fields and the size of the noise."""

import numpy as np

from elliptic.arrays import Array
from elliptic.published import WAVES, SineTask

# Gauss-Newton takes one step at each of these levels of noise, or at the true one where that is larger.
LEVELS = 0.1 ** np.arange(1, 15)


def posterior_mode(task: SineTask, f: Array, u: Array, level: float) -> Array:
    """The solution operator of the most probable fields, given one prompt whose u has this level of noise."""
    weights, values, slopes = task.space.weights, task.space.values[0], task.space.gradients[0, :, 0]
    fields, z = task.spread * task.fields, np.zeros(2 * len(WAVES))
    for sigma in task.sigma(1.0) * np.maximum(LEVELS, level):
        g_1, g_2 = z.reshape(2, -1) @ fields
        # Each term of A: its basis, its weighted coefficient, and the modes of that coefficient's logarithm.
        terms = [
            (slopes, weights * 0.1 * np.exp(g_1), fields),
            (values, weights * np.exp(2 * g_2), 2 * fields),
        ]
        T = np.linalg.inv(sum(basis * coefficient @ basis.T for basis, coefficient, _ in terms))
        fitted = f @ T
        changes = [-(T @ basis * c) @ ((fitted @ basis)[..., None] * modes.T) for basis, c, modes in terms]
        jacobian = np.concatenate(changes, -1).reshape(-1, len(z))
        rows, misfit = np.r_[jacobian, sigma * np.eye(len(z))], np.r_[(u - fitted).ravel(), -sigma * z]
        z += np.linalg.lstsq(rows, misfit)[0]
    return T
