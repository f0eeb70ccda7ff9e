"""The held-out fluxes are sound test data, and the published ones are not new to the wide family."""

import jax
import numpy as np
import pytest
from scipy.optimize import least_squares

from conservation import protocols
from conservation.fluxes import TEST_FLUXES, Cubic, Wavy, wave_speed
from conservation.riemann import riemann_averages


@pytest.mark.parametrize("name", protocols.HELD_OUT_FLUXES)
def test_a_held_out_record_follows_the_entropy_solution(name):
    """A box is two Riemann problems, whose waves have not met after one stride."""
    flux, high, low = protocols.HELD_OUT_FLUXES[name], 1.2, -0.9
    box = np.repeat(np.float32([[low, high, high, low]]), 25, axis=1)
    frame = protocols.paper_frames(box, flux, np.array([[protocols.STRIDE_STEPS]]))[0, 0]
    faces = np.linspace(-0.25, 0.25, 51)
    halves = [
        riemann_averages(flux, *states, faces, protocols.STRIDE) for states in [(low, high), (high, low)]
    ]
    exact = np.concatenate(halves)
    assert protocols.distance(frame, exact) < 0.3 * protocols.distance(box[0], exact)


U = np.linspace(-3, 3, 201, dtype=np.float32)
# The ranges that training draws from: the cubic, then four each of place, width, bump and step.
LOW = np.repeat([-1, -1.8, 0.25, -2.5, -1.25], [3, 4, 4, 4, 4])
HIGH = np.repeat([1, 1.8, 2, 2.5, 1.25], [3, 4, 4, 4, 4])


@jax.jit
def wavy_speed(p):
    return wave_speed(Wavy(Cubic(*p[:3]), *p[3:].reshape(4, 4)), U)


wavy_slopes = jax.jit(jax.jacfwd(wavy_speed))


def wide_family_misfit(flux):
    """The relative L2 error in wave speed on [-3, 3] of the nearest member that five starts find."""
    speed = np.asarray(wave_speed(flux, U), float)

    def misfit(start):
        options = {"jac": lambda p: np.array(wavy_slopes(p), float), "bounds": (LOW, HIGH), "max_nfev": 100}
        return np.linalg.norm(least_squares(lambda p: np.array(wavy_speed(p)) - speed, start, **options).fun)

    return min(map(misfit, np.random.default_rng(0).uniform(LOW, HIGH, (5, 19)))) / np.linalg.norm(speed)


@pytest.mark.parametrize("name", TEST_FLUXES)
def test_the_wide_family_all_but_contains_a_published_flux(name):
    assert wide_family_misfit(TEST_FLUXES[name]) < 0.003
