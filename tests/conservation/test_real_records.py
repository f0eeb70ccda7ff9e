"""Forecasts of records with sources, real ends, gaps and noise, and whether their bands cover the truth."""

import numpy as np
import pytest

from conservation import ForecastWarning, Record, forecast
from conservation.cleaning import without_marks

pytestmark = pytest.mark.filterwarnings("ignore::conservation.ForecastWarning")
T, X = 0.02 * np.arange(21), (np.arange(100) + 0.5) / 100


def sampled(field, t=T):
    fine = (np.arange(1000) + 0.5) / 1000
    return field(np.asarray(t)[:, None], fine).reshape(len(t), 100, 10).mean(axis=-1)


def judged(result, field):
    """The mean error, the band's coverage and its mean width."""
    truth = sampled(field, result.t)
    covered = (result.low <= truth) & (truth <= result.high)
    return np.abs(result.u - truth).mean(), covered.mean(), np.mean(result.high - result.low)


def noise(size, shape=(21, 100)):
    return size * np.random.default_rng(0).standard_normal(shape)


def test_a_ramp_that_steepens_into_a_queue():
    def field(t, x):
        """Under the flux u (1 - u), the shock forms at t = 0.15."""
        return 0.4 + 0.2 * np.clip((x - 0.5 - 0.2 * t) / np.maximum(0.06 - 0.4 * t, 1e-9), -1, 1)

    result = forecast(Record(T, X, sampled(field)), 0.6)
    u, _, speed, _ = result.flux_table.T
    assert np.abs(speed - (1 - 2 * u)).max() < 0.01 and result.law.ends == ("open", "open")
    error, coverage, width = judged(result, field)
    assert error < 5e-4 and coverage > 0.9 and width < 0.01


def test_an_unknown_inflow_is_covered_and_a_given_one_is_used():
    def field(t, x):
        return np.sin(9 * (x - t)) + np.sin(4 * (x - t) + 1) / 2

    record, later = Record(T, X, sampled(field)), 0.4 + T[1:]
    with pytest.warns(ForecastWarning, match="comes in at the left"):
        result = forecast(record, 0.8)
    assert result.law.ends == ("measured", "open") and judged(result, field)[1] > 0.9
    assert np.max((result.high - result.low)[-1, 60:90]) < 0.01  # the inflow has not come this far
    given = forecast(record, 0.8, ends=(later, *sampled(field, later)[:, [0, -1]].T))
    error, coverage, width = judged(given, field)
    assert error < 1e-3 and coverage > 0.9 and width < 0.01 and not given.warnings


def test_a_decaying_plume_under_noise():
    def field(t, x):
        return np.exp(-0.8 * t - ((x - 0.25 - t) / 0.08) ** 2)

    result = forecast(Record(T, X, sampled(field) + noise(0.01)), 0.6, boundary="open")
    u, _, speed, _, source = result.flux_table.T
    assert np.abs(speed - 1).max() < 0.02 and np.abs(source + 0.8 * u).max() < 0.08
    error, coverage, _ = judged(result, field)
    assert error < 0.005 and coverage > 0.85


def test_a_drifting_speed_fails_the_model_check_and_is_covered():
    def field(t, x):
        return np.exp(np.sin(2 * np.pi * (x - t - 0.05 * t**2)))

    result = forecast(Record(T, X, sampled(field)), 1.5)
    assert not result.law.explains_data and "speed up by about 4%" in result.warnings[0]
    assert judged(result, field)[1] > 0.9


@pytest.mark.parametrize("x", [X, np.linspace(0, 1, 100)], ids=["cells", "nodes"])
def test_heat_between_fixed_ends(x):
    def heat(t):
        return (
            1
            + x
            + sum(np.exp(-0.05 * (k * np.pi) ** 2 * t[:, None]) * np.sin(k * np.pi * x) / k for k in (1, 2))
        )

    result = forecast(Record(2 * T, x, heat(2 * T)), 1.5)
    assert result.law.ends == ("fixed", "fixed") and result.viscosity == pytest.approx(0.05, rel=0.01)
    assert np.abs(result.u - heat(result.t)).max() < 1e-3


def travelling(t, x):
    return 3 + np.sin(2 * np.pi * (x - 0.7 * t)) + np.cos(4 * np.pi * (x - 0.7 * t)) / 3


def test_gaps_marks_and_uneven_times():
    rng = np.random.default_rng(1)
    t = np.cumsum(rng.uniform(0.01, 0.03, 21))
    u = np.where(rng.uniform(size=(21, 100)) < 0.1, np.nan, sampled(travelling, t))
    u[5], u[-1, 40:55], u[3, 7] = np.nan, np.nan, -999
    result = forecast(Record(t, X, u), 0.8)
    assert result.flux_table[:, 2] == pytest.approx(0.7, rel=2e-3) and not result.warnings
    error, coverage, _ = judged(result, travelling)
    assert error < 2e-3 and coverage > 0.9


def test_only_a_mark_that_stands_apart_is_a_gap():
    assert np.isnan(without_marks(np.array([3, 60, -999, 1e20]))).tolist() == [False, False, True, True]
    assert not np.isnan(without_marks(np.array([990.0, 999, 1013]))).any()


def test_a_short_noisy_record_has_wide_error_bars():
    result = forecast(
        Record(T[:4] / 4, X, sampled(travelling, T[:4] / 4) + noise(0.05, (4, 100))), 0.4, boundary="periodic"
    )
    _, _, speed, stderr = result.flux_table.T
    assert np.all(np.abs(speed - 0.7) < 3 * stderr) and judged(result, travelling)[1] > 0.85


def test_a_repeated_end_point_is_dropped():
    x = np.linspace(0, 1, 101)
    result = forecast(Record(T, x, travelling(T[:, None], x)), 0.6)
    assert np.array_equal(result.x, x[:-1]) and np.abs(result.u[-1] - travelling(0.6, x[:-1])).max() < 1e-3


def test_a_motorway(reference_data):
    """Against a shift of two cells per frame, which suits these data best among fixed shifts."""
    table = np.genfromtxt(reference_data / "ngsim" / "speed.csv", delimiter=",")
    t, x, u = table[1:, 0], table[0, 1:], table[1:, 1:]
    errors, covered = [], []
    for last in (153, 177, 237):
        seen, truth = np.s_[last - 99 : last + 1], u[last + 1 : last + 13]
        result = forecast(Record(t[seen], x, u[seen]), t[last + 12])
        shifted = result.start[np.minimum(np.arange(50) + 2 * np.arange(1, 13)[:, None], 49)]
        errors.append([np.nanmean(np.abs(guess - truth)) for guess in (result.u, shifted)])
        covered.append(np.mean((result.low <= truth) & (truth <= result.high)))
        assert result.law.boundary == "open" and np.median(result.flux_table[:, 2]) < 0
    assert np.less(*np.mean(errors, axis=0)) and np.mean(covered) > 0.9


def test_spikes_are_taken_as_gaps():
    u = sampled(travelling)
    u[7, 20], u[-1, 60] = 30, -1
    result = forecast(Record(T, X, u), 0.6)
    assert judged(result, travelling)[0] < 1e-4 and "gaps: 2 of them" in result.warnings[0]
