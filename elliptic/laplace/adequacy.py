"""Whether the equation explains the training tasks. Training takes any misfit for noise, so this looks again."""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc

from elliptic.laplace.model import FieldModel
from elliptic.laplace.recovery import Prior, recover
from elliptic.laplace.state import Task
from elliptic.model_check import LEVEL

MOST_TASKS, MOST_FEATURES = 12, 8


def unexplained_share(model: FieldModel, tasks: Sequence[Task], prior: Prior) -> float:
    """The size, relative to u, of the misfit that can be predicted from the loads, as noise cannot. 0 if none shows.

    It is found by regression over a few tasks that have the same sensors.
    """
    alike = [task for task in tasks if np.array_equal(task.data.places, tasks[0].data.places)][:MOST_TASKS]
    fits = [recover(model, task, prior).mode.misfit for task in alike]
    residual, loads = np.vstack([fit.residual for fit in fits]), np.vstack([fit.task.loads for fit in fits])
    leading = np.linalg.svd(loads - loads.mean(0), full_matrices=False).U[
        :, : min(MOST_FEATURES, len(loads) // 4)
    ]
    features = np.linalg.qr(np.c_[np.ones(len(loads)), leading]).Q
    predicted = np.sum((features.T @ residual) ** 2)
    used, spare = features.shape[1], len(loads) - features.shape[1]
    by_chance = (np.sum(residual**2) - predicted) * used / max(spare, 1)
    places = residual.shape[1]
    if not (spare and by_chance > 0 and fdtrc(used * places, spare * places, predicted / by_chance) < LEVEL):
        return 0.0
    size = sum(np.sum((fit.data.weights * fit.data.values) ** 2) for fit in fits)
    return float(np.sqrt((predicted - by_chance) / size))
