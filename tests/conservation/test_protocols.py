"""The held-out fluxes are sound test data."""

import numpy as np
import pytest

from conservation import protocols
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
