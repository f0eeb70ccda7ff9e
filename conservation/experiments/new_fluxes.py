"""A network that saw only cubics, on other fluxes (sections 4.4 to 4.6)."""

import numpy as np

from conservation import generalisation
from conservation.fluxes import TEST_FLUXES, sin_cos
from conservation.protocols import predictor, random_fields
from conservation.solver import solve

FLUXES = TEST_FLUXES | {"3 sin-cos": lambda u: 3 * sin_cos(u)}


def continuation_errors(
    seed: int,
    count: int,
    block: int,
    flux: str,
    reverse: bool,
    by: str,
    law: str = "",
    examples: str = "",
    radius: float | None = 1.0,
    max_stride: int = 5,
) -> tuple[np.ndarray, np.ndarray]:
    """Times, and the (times, count) errors of the method `by` on that `block` of the seed's initial fields.

    `law` replaces the flux by the similar cubic of that name, and `examples` does so in the examples only.
    """
    fields = random_fields(np.random.default_rng(seed), block + 1, count)[block]
    similar = generalisation.similar_cubics(FLUXES[flux], fields) if law or examples else {}
    true_flux = similar[law] if law else FLUXES[flux]
    truth = generalisation.records(fields, true_flux)
    shown = generalisation.records(fields, similar[examples]) if examples else truth
    predict = predictor(by, radius=radius)
    numbers, frames = generalisation.continuation(predict, truth, shown, max_stride, reverse, seed)
    return generalisation.SPACING * numbers, generalisation.errors(numbers, frames, truth, true_flux)


def final_profiles(network: str, seed: int, count: int, reverse: bool) -> dict[str, np.ndarray]:
    """The true and predicted frames of sin u - cos u at t = 0.5. A hindcast to t = 0 is solved on to that time."""
    truth = generalisation.records(random_fields(np.random.default_rng(seed), count), sin_cos)
    last = generalisation.continuation(predictor(network), truth, truth, 5, reverse, seed)[1][:, -1]
    ends = {"true": truth[:, -1], "predicted": solve(last, sin_cos, [0.5])[:, 0] if reverse else last}
    return {f"{name} {k}": u for name, frames in ends.items() for k, u in enumerate(frames, start=1)}
