import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conservation import solve
from conservation.fluxes import Cubic
from conservation.grids import resample
from conservation.lanes import Fold

X = (np.arange(100) + 0.5) / 100
WAVE = np.sin(2 * np.pi * X) + 0.3


def burgers(u):
    return u**2 / 2


def sine_averages(cells, shift=0.0):
    return -np.diff(np.cos(2 * np.pi * (np.linspace(0, 1, cells + 1) - shift))) * cells / (2 * np.pi)


def test_matches_the_authors_solver(reference_data):
    data = np.load(reference_data / "weno_authors.npz")
    frames = solve(data["u"][:, 0], Cubic(*data["coefficients"].T), data["t"], dt=0.0005)
    assert np.abs(frames - data["u"]).max() < 1e-10


def test_lands_on_uneven_times_and_decays_at_the_viscous_rate():
    times = np.array([0, 0.0123, 0.0123, 0.3])
    exact = [np.exp(-0.05 * (2 * np.pi) ** 2 * t) * sine_averages(100, 0.7 * t) for t in times]
    assert np.abs(solve(sine_averages(100), lambda u: 0.7 * u, times, viscosity=0.05) - exact).max() < 2e-6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_keeps_precision_and_batch_shape(dtype):
    frames = solve(np.tile(WAVE, (1, 1, 1)).astype(dtype), burgers, [0.1, 0.2])
    assert (frames.dtype, frames.shape, type(frames)) == (dtype, (1, 1, 2, 100), np.ndarray)
    assert not jax.config.jax_enable_x64


def test_a_line_does_not_depend_on_its_batch():
    sizes = np.random.default_rng(0).uniform(0.2, 3, (140, 1))  # more than one chunk
    together = solve(sizes * WAVE, burgers, [0.1, 0.2])
    for line in (0, 77, 139):
        assert np.abs(together[line] - solve(sizes[line] * WAVE, burgers, [0.1, 0.2])).max() < 1e-12


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_any_units_in_float32(unit):
    scaled = solve(
        (unit * WAVE).astype(np.float32), lambda u: u * (u / unit) / 2 * 230, [0.1, 0.3], length=230
    )
    assert np.abs(scaled / unit - solve(WAVE, burgers, [0.1, 0.3])).mean() < 3e-4


@given(st.integers(6, 300), st.integers(1, 40), st.booleans())
def test_pieces_of_a_line_see_their_true_neighbours(cells, lines, periodic):
    fold, u = Fold(cells, lines, 3, periodic), np.arange(cells * lines).reshape(cells, lines)
    whole = np.pad(u, ((3, 3), (0, 0)), "wrap" if periodic else "edge")
    wanted = np.hstack([whole[start : start + fold.rows + 6] for start in fold.starts])
    padded, joined = jax.jit(lambda u: (fold.pad(fold.split(u)), fold.join(fold.split(u))))(u)
    assert np.array_equal(padded, wanted) and np.array_equal(joined, u)


def test_coefficients_may_be_lists():
    frames = solve([WAVE, WAVE], Cubic(0, [0.5, 0], 0), [0.1])
    assert np.allclose(frames[:, 0], [solve(WAVE, burgers, [0.1])[0], WAVE])


def test_a_flux_that_is_undefined_below_the_data():
    flood = solve(np.where(X < 0.3, 1.0, 0), lambda u: u**1.5, [0.1, 0.2], boundary="open")[1]
    assert np.abs(flood - (X < 0.5)).mean() < 0.01


def test_a_flux_is_read_as_it_is_now():
    speed, table = 1.0, np.ones(1)

    def flux(u):
        return speed * jax.jit(lambda u: (table * u)[0])(u)

    for speed, table in [(1.0, np.ones(1)), (1.0, -np.ones(1)), (2.0, -np.ones(1))]:
        moved = solve(sine_averages(100), flux, [0.1, 0.2])[0]
        assert np.abs(moved - sine_averages(100, 0.1 * speed * table[0])).max() < 1e-5


def test_gradients_match_differences_even_across_flat_data():
    u0 = np.maximum(WAVE, 0).astype(np.float32)

    def energy(u0, a):
        return jnp.sum(X * solve(u0, lambda u: a * u**2, [0.03, 0.05]) ** 2)

    by_u, by_a = jax.grad(energy, argnums=(0, 1))(jnp.asarray(u0), 0.5)
    assert np.isclose(by_a, (energy(u0, 0.51) - energy(u0, 0.49)) / 0.02, rtol=0.01)
    assert np.isclose(by_u @ u0, (energy(1.01 * u0, 0.5) - energy(0.99 * u0, 0.5)) / 0.02, rtol=0.01)


@pytest.mark.parametrize(("dtype", "x64"), [(np.float64, False), (np.float32, True)])
def test_gradient_when_the_data_and_jax_differ_in_precision(dtype, x64):
    def overlap(speed):
        return jnp.mean(
            np.cos(2 * np.pi * X) * solve(sine_averages(100).astype(dtype), lambda u: speed * u, [0.1])
        )

    with jax.enable_x64(x64):
        assert np.isclose(jax.grad(overlap)(1.0), -0.1 * np.pi * np.cos(0.2 * np.pi), rtol=1e-3)


def test_under_jit_an_unstable_step_is_still_an_error():
    run = jax.jit(lambda u: solve(u, burgers, [0.1], dt=0.005))
    assert np.abs(run(WAVE) - solve(WAVE, burgers, [0.1, 0.2], dt=0.005)[0]).max() < 1e-4
    with pytest.raises((RuntimeError, ValueError), match="unstable"):
        run(10 * WAVE).block_until_ready()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dt": 0.05}, "unstable.*at most 0.012"),
        ({"dt": 0.001, "viscosity": 1.0}, "unstable"),
        ({"u0": np.r_[WAVE[:7], np.nan, WAVE[8:]]}, r"index \[7\]"),
        ({"u0": WAVE[:3]}, "at least 5 cells"),
        ({"times": [0.2, 0.1]}, "rise"),
        ({"boundary": "wall"}, "'periodic' or 'open'"),
        ({"flux": np.sin}, "jnp.sin"),
        ({"flux": jnp.log}, "no finite value"),
        ({"flux": Cubic(np.ones(3), 0, 0)}, "3 members"),
        ({"u0": [WAVE, WAVE], "flux": Cubic(np.ones((2, 1)), 0, 0)}, "an axis too many"),
        ({"u0": np.ma.masked_greater(WAVE, 1)}, "masked"),
        ({"length": 0}, "positive"),
        ({"viscosity": -1}, "at least 0"),
        ({"length": 1e-12}, "Check the units"),
        ({"flux": lambda u: u + 50 * jnp.sign(u - 0.3)}, "Near u = 0.3 the flux jumps"),
        ({"flux": lambda u: u + 50 * jnp.sign(u - 0.3), "alpha": 1.1}, "left the range"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        solve(**{"u0": WAVE, "flux": burgers, "times": [0.1, 0.2]} | changes)


@given(st.integers(40, 300), st.integers(40, 300))
def test_resampling_keeps_mass_and_smooth_waves(source, target):
    assert np.abs(resample(sine_averages(source), target) - sine_averages(target)).max() < 3e-3
    jump = (np.arange(source) < source // 3).astype(float)
    moved = resample(jump, target)
    assert moved.mean() == pytest.approx(jump.mean()) and -1e-9 < moved.min() <= moved.max() < 1 + 1e-9
