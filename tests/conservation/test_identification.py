import jax.numpy as jnp
import numpy as np
import pytest
from scipy.io import loadmat

from conservation import examples, hfluxno, identify, predict, protocols, solve
from conservation.identification.families import Parts, Scalar
from conservation.riemann import riemann_averages

X = (np.arange(100) + 0.5) / 100


def burgers_exact(times, level=0.3):
    """Cell averages of the entropy solution from level + sin(2 pi x), by the Hopf-Lax formula."""
    y, faces = np.linspace(-1.5, 1.5, 15_001), np.linspace(0, 1, 101)[:, None]
    integral = level * y - np.cos(2 * np.pi * y) / (2 * np.pi)
    return np.array([np.diff((integral + (faces - y) ** 2 / (2 * t)).min(axis=1)) * 100 for t in times])


@pytest.fixture(scope="module")
def record():
    return burgers_exact(0.02 * np.arange(3, 21))  # the shock forms at t = 0.16


def error(a, b):
    return np.abs(a - b).mean()


def test_finds_burgers_flux_and_forecasts_through_a_shock(record):
    law = identify(*examples(record[:9]))
    u = np.linspace(*law.observed)
    assert np.abs(law.wave_speed(u) / 0.02 - u).max() < 2e-3
    assert (law.boundary, law.viscosity, law.noise, law.explains_data) == ("periodic", 0, 0, True)
    assert error(law.forecast(record[8], np.arange(1, 10)), record[9:]) < 2e-4


def test_units_wide_frames_and_several_questions(record):
    scaled = 5e4 + 1e3 * record
    answers = predict(*examples(scaled[:11:5]), scaled[[10, 11]])
    assert answers.shape == (2, 1, 100) and error(answers[:, 0], scaled[[15, 16]]) < 1e3 * 5e-4


def test_hindcast_recovers_a_smooth_past_and_leads_to_a_shock(record):
    shown = examples(record[3:12], reverse=True)
    smooth, shocked = predict(*shown, record[[3, 15]], steps=3, reverse=True)
    assert error(smooth, record[2::-1]) < 2e-4
    assert error(identify(*examples(record[3:12])).forecast(shocked[-1], [3]), record[15]) < 1e-3


def test_noise_is_measured_and_filtered(record):
    noisy = record + 0.02 * np.random.default_rng(0).standard_normal(record.shape)
    law = identify(*examples(noisy[:15]), boundary="periodic")
    assert law.noise == pytest.approx(0.02, rel=0.25) and law.explains_data
    assert error(predict(*examples(noisy[:15]), noisy[14], boundary="periodic")[0], record[15]) < 0.01


def test_open_ends_and_a_non_convex_flux():
    def flux(u):
        return u**2 / (u**2 + (1 - u) ** 2)

    frames = np.array(
        [riemann_averages(flux, 1, 0, np.linspace(-0.2, 0.8, 101), t) for t in 0.05 * np.arange(2, 12)]
    )
    law = identify(*examples(frames[:6]))
    assert law.boundary == "open" and error(law.forecast(frames[5], [1, 2, 3, 4]), frames[6:]) < 1e-3


def averaged_down(flux, seed, draw, period, low, high, **ends):
    """51 frames from four random waves, solved on 3200 cells."""
    rng, x = np.random.default_rng(seed), (np.arange(3200) + 0.5) / 3200
    u = sum(
        rng.standard_normal(6)[draw] / m * np.cos(2 * np.pi * m * x / period + rng.uniform(0, 7, 6)[draw])
        for m in (1, 2, 3, 4)
    )
    u = np.interp(u, (u.min(), u.max()), (low, high)).astype(np.float32)
    return solve(u, flux, 0.01 * np.arange(51), **ends).reshape(51, 100, -1).mean(axis=-1, dtype=float)


def test_a_flux_of_high_degree_whose_steepest_part_is_rarely_seen():
    frames = averaged_down(lambda u: u**2 / (u**2 + (1 - u) ** 2 / 2), 2, 0, 1, 0.05, 0.95)
    assert error(predict(*examples(frames[:11]), frames[10], steps=40)[-1], frames[50]) < 1.5e-3


def test_open_ends_with_nearly_equal_values():
    frames = averaged_down(lambda u: u * (1 - u), 5, 2, 1.4, 0.10, 0.89, boundary="open")
    assert abs(frames[:11, 0] - frames[:11, -1]).max() < 0.02
    assert [identify(*examples(given)).boundary for given in (frames[:11], frames[:41:10])] == ["open"] * 2


def test_viscosity_against_cole_hopf():
    t, faces, nu = 0.05 * np.arange(8)[:, None], np.linspace(0, 1, 101), 0.02
    potential = -2 * nu * np.log(1.1 + np.exp(-nu * (2 * np.pi) ** 2 * t) * np.cos(2 * np.pi * faces))
    assert identify(*examples(np.diff(potential) * 100)).viscosity / 0.05 == pytest.approx(nu, rel=0.01)


def sine_averages(repeats, shift, cells=128):
    return (
        -np.diff(np.cos(2 * np.pi * repeats * (np.linspace(0, 1, cells + 1) - shift)))
        * cells
        / (2 * np.pi * repeats)
    )


@pytest.mark.parametrize(
    ("repeats", "frames", "step"), [(3, 41, 0.01), (6, 41, -0.01), (10, 41, 0.01), (4, 3, 0.08)]
)
def test_a_repeating_pattern_gets_the_slowest_speed_that_fits(repeats, frames, step):
    law = identify(*examples(sine_averages(repeats, step * np.arange(frames)[:, None])))
    assert law.wave_speed(np.linspace(-0.9, 0.9)) == pytest.approx(step, rel=2e-3)
    assert law.noise == 0 and not law.has_source


def test_many_short_waves_on_a_fine_grid():
    law = identify(*examples(sine_averages(40, 0.002 * np.arange(9)[:, None], cells=1024)))
    assert law.wave_speed(np.linspace(-0.9, 0.9)) == pytest.approx(0.002, rel=2e-3)


@pytest.mark.parametrize(("repeats", "frames", "nu"), [(1, 9, 1e-4), (1, 9, 1e-3), (3, 3, 5e-4)])
def test_pure_diffusion(repeats, frames, nu):
    decay = np.exp(-nu * (2 * np.pi * repeats) ** 2 * np.arange(frames)[:, None])
    law = identify(*examples(decay * sine_averages(repeats, 0.1)))
    assert law.explains_data and law.viscosity == pytest.approx(nu, rel=0.01)


@pytest.mark.parametrize("kind", ["standing wave", "noise"])
def test_says_when_no_law_explains_the_data(kind):
    frames = np.cos(np.arange(6)[:, None] * 0.7) * np.sin(2 * np.pi * X)
    frames = np.random.default_rng(0).standard_normal((6, 100)) if kind == "noise" else frames
    with pytest.warns(UserWarning, match="No scalar conservation law"):
        predict(*examples(frames), frames[-1], boundary="periodic")


def test_a_sink_is_found_though_each_frame_fits_well_without():
    t = 0.02 * np.arange(9)[:, None]
    law = identify(*examples(sine_averages(1, 0.6 * t) / 2 - t / 10), boundary="periodic")
    assert law.explains_data and law.source(np.linspace(-0.4, 0.4)) == pytest.approx(-0.002, rel=0.01)


def test_a_question_far_outside_the_observed_range(record):
    law = identify(*examples(0.3 + (record[:9] - 0.3) / 4))  # the speed is 0.3 + 4 (u - 0.3)
    assert law.extrapolates(record[0])
    assert error(law.forecast(record[0], [1]), solve(record[0], steep, [0.02])) < 2e-3
    with pytest.warns(UserWarning, match="outside the observed range"):
        predict(*examples(0.3 + (record[:9] - 0.3) / 4), record[0])
    assert error(law.hindcast(solve(record[0], steep, [0.01])[0], [0.5]), record[0]) < 2e-3


def steep(u):
    return 0.3 * u + 2 * (u - 0.3) ** 2


@pytest.mark.filterwarnings("ignore:The starting frame spans")
def test_cubics_do_not_turn_wild_where_values_are_rare():
    """In these prompts of the paper's protocol, a high degree fits the examples as well as the true cubic."""
    rng, hard = np.random.default_rng(5), [20, 41, 117]
    cubics = rng.uniform(-1, 1, (220, 3))
    pairs = protocols.cubic_pairs(rng, cubics)[:, hard]
    assert protocols.cubic_errors(predict, cubics[hard], pairs)[0].max() < 0.01


@pytest.mark.filterwarnings("ignore:The starting frame spans")
def test_separate_runs_each_have_their_own_dissipation():
    """With one dissipation for all, waves that cross the whole domain in one of these pairs pass for slow ones."""
    rng, hard = np.random.default_rng(0), [3, 29]
    cubics = rng.uniform(-1, 1, (60, 3))
    pairs = protocols.cubic_pairs(rng, cubics)[:, hard]
    assert protocols.cubic_errors(predict, cubics[hard], pairs)[0].max() < 0.01


ALIASED = pytest.mark.xfail(reason="the speed comes out one turn of the ring per stride off")


@pytest.mark.parametrize("hard", [pytest.param(28, marks=ALIASED), 99, 102, 165])
def test_the_cubic_of_separate_runs_is_found_with_fast_waves_or_unlike_dissipations(hard):
    rng = np.random.default_rng(1)
    cubics = rng.uniform(-1, 1, (200, 3))
    law = identify(*protocols.cubic_pairs(rng, cubics)[:, hard, :5])
    u = np.linspace(*law.observed)
    speed = law.wave_speed(u) / protocols.STRIDE
    assert np.abs(speed - np.polyval(cubics[hard] * (3, 2, 1), u)).max() < 0.02


def test_the_speed_of_a_smooth_flux_goes_on_tamely():
    speed = np.polynomial.Chebyshev.interpolate(lambda u: np.cos(2 * u) + 0.003 * np.sin(25 * u), 31)
    law = Parts(speed.coef[None], np.zeros(2), np.zeros(2), *[None] * 5)
    u = np.linspace(-1.2, 1.2)
    # A parabola fitted on 0.7 +/- 0.3 misses at 1.2 by about |f'''| / 6 (0.5^3 - 0.6 0.3^2 0.5) = 0.13.
    assert np.abs(Scalar().speeds(law, u[None])[:, 0] - np.cos(2 * u)).max() < 0.15 and abs(speed(1.2)) > 10


def test_a_kink_is_found():
    frames = protocols.rollout_records(np.random.default_rng(3), lambda u: jnp.minimum(u, -u / 2), 1)[0]
    frames = (
        frames
        if frames[:6].min() < -0.2 < 0.2 < frames[:6].max()
        else pytest.fail("no wave crosses the kink")
    )
    law = identify(*examples(frames[:6]))
    assert law.kink == pytest.approx(0, abs=1e-3) and law.wave_speed([-0.2, 0.2]) == pytest.approx(
        [0.1, -0.05], 1e-3
    )
    assert error(law.forecast(frames[5], np.arange(1, 11))[-1], frames[-1]) < 1e-3


def test_a_narrow_peak_of_speed_in_a_wide_range_is_not_lost():
    flux = protocols.TEST_FLUXES["buckley-leverett"]
    frames = protocols.rollout_records(np.random.default_rng(2028), flux, 30)[0]
    assert np.ptp(frames[0]) > 4.5 and error(predict(*examples(frames[:6]), frames[5]), frames[6]) < 1e-3


def test_another_scheme_is_learnt_from_the_record():
    frames = hfluxno.window("burgers", np.random.default_rng(1))
    assert hfluxno.errors("flux", frames)[1] < hfluxno.PUBLISHED["burgers"][1] / 5


def test_every_record_counts_however_short():
    small, large = (solve(size * np.sin(2 * np.pi * X), quartic, 0.02 * np.arange(12)) for size in (0.1, 1))
    law = identify(*examples([small, large[:2], small[:6]]))
    assert error(law.forecast(large[1], [4]), large[5]) < 2e-3


def quartic(u):
    return u**3 + u**4


def test_a_lone_shock_leaves_the_flux_between_its_sides_unseen():
    frames = (np.arange(30, 40)[:, None] + 0.5 - np.arange(100)).clip(0, 1)
    law = identify(*examples(frames))
    assert law.flux(1.0) == pytest.approx(0.01, rel=1e-3)  # the shock's speed
    assert law.wave_speed_stderr(np.linspace(0, 1)).max() > 20 * abs(law.flux(1.0) - 0.01)


@pytest.mark.parametrize(
    ("frame", "times", "message"),
    [(X, [2, 1], "rise"), (X, [-1], "rise"), (X * np.nan, [1], "NaN"), ([X, X], [1], "one row")],
)
def test_a_law_refuses_bad_frames_and_times(frame, times, message):
    law = identify(np.zeros((1, 100)), np.zeros((1, 100)))
    for run in (law.forecast, law.hindcast):
        with pytest.raises(ValueError, match=message):
            run(frame, times)


def test_constant_data_stay_constant():
    assert np.array_equal(
        predict(np.full((2, 100), 3), np.full((2, 100), 3), np.full(100, 3)), np.full((1, 100), 3)
    )


@pytest.mark.parametrize("given", [np.s_[:11], np.s_[:41:10]], ids=["close", "wide"])
@pytest.mark.parametrize(
    ("name", "most"),
    {
        "burgers": 6e-4,
        "traffic": 2.6e-4,
        "buckley_leverett": 1.5e-3,
        "sincos": 3e-3,
        "ring_road": 0.04,
        "traffic_outflow": 2e-3,
    }.items(),
)
def test_records_of_other_solvers(reference_data, name, most, given):
    frames = np.loadtxt(reference_data / "records" / f"{name}_a.csv", delimiter=",", skiprows=1)[:, 1:]
    steps = 1 if given.step else 40
    assert error(predict(*examples(frames[given]), frames[given][-1], steps=steps)[-1], frames[50]) < most


@pytest.mark.parametrize(
    ("name", "cells", "nu"), [("pinns_burgers_shock", 255, 0.01 / np.pi), ("pysindy_burgers", 256, 0.1)]
)
def test_public_burgers_data(reference_data, name, cells, nu):
    data = loadmat(reference_data / "burgers" / f"{name}.mat")
    length, dt = cells * np.diff(data["x"].ravel())[0], np.diff(data["t"].ravel())[0]
    law = identify(*examples(data["usol"].real.T[:, :cells]), boundary="periodic")
    u = np.linspace(*law.observed)
    assert np.abs(law.wave_speed(u) * length / dt - u).max() < 0.01
    assert law.viscosity * length**2 / dt == pytest.approx(nu, rel=0.03)
