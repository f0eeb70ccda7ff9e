"""`conservation.forecast` works in the record's units, and warns as the command does."""

import numpy as np
import pytest

from conservation import ForecastWarning, Record, examples, forecast, identify, predict, solve
from iclpde_errors import InputError

T, X = 0.25 * np.arange(11), (np.arange(100) + 0.5) * 2.3


def wave(t):
    """Moves at 11 m/s, and spreads with a viscosity of 20 m^2/s."""
    k, t = 2 * np.pi / 230, t[:, None]
    return 60 + 30 * np.exp(-20 * k**2 * t) * np.sin(k * (X - 11 * t))


@pytest.mark.filterwarnings("error::conservation.ForecastWarning")
def test_frames_law_and_check_are_in_the_units_of_the_record():
    result = forecast(Record(T, X, wave(T)), 3.1)
    assert result.t.tolist() == [2.75, 3, 3.1] and np.abs(result.u - wave(result.t)).max() < 0.01
    assert result.flux_table[:, 2] == pytest.approx(11, rel=1e-3)
    assert result.viscosity == pytest.approx(20, rel=0.01)
    assert result.held_out.frames == 2 and result.held_out.error < 0.01
    assert result.held_out.holding == pytest.approx(np.abs(wave(T)[-2:] - wave(T)[-3]).mean())


def test_rounded_times_stand_for_the_even_ones():
    t = np.arange(11) / 3
    result = forecast(Record(t.round(2), X, wave(t)), 4)
    assert result.t == pytest.approx([11 / 3, 4]) and np.abs(result.u - wave(result.t)).max() < 0.01


def test_ends_that_no_wave_has_reached_are_called_a_guess():
    pulse = np.exp(-(((X - 80 - 10 * T[:, None]) / 15) ** 2))
    with pytest.warns(ForecastWarning, match="ends are a guess") as caught:
        result = forecast(Record(T, X, pulse), 20)
    assert result.warnings == tuple(str(warning.message) for warning in caught)
    with pytest.warns(ForecastWarning, match="ends are a guess"):
        predict(*examples(pulse), pulse[-1], steps=70)


@pytest.mark.parametrize(
    ("record", "references", "message"),
    [
        (Record(T, X**2, wave(T)), [], "even"),
        (Record(T[::-1], X, wave(T)), [], "rise"),
        (Record(T, X, np.where(wave(T) > 89, np.inf, wave(T))), [], "infinite"),
        (Record(T[:1], X, wave(T[:1])), [], "one frame"),
        (Record(T, X, wave(T)), [Record(T, X, np.stack([wave(T)] * 2, axis=1))], "components"),
        (Record(T, X, wave(T)), [Record(T, 2 * X, wave(T))], "one grid"),
    ],
)
def test_bad_records_are_named(record, references, message):
    with pytest.raises(InputError, match=message):
        forecast(record, 20, references=references)


def test_ends_outside_the_observed_range_are_named():
    with pytest.warns(ForecastWarning, match="given ends are far outside"):
        forecast(Record(T, X, wave(T)), 3.1, ends=([2.75, 3.1], [150, 150], None))


def test_a_noisy_ring_is_not_taken_for_an_open_road():
    t, x = 0.02 * np.arange(21), (np.arange(64) + 0.5) / 64
    start = 0.4 + 0.2 * np.sin(2 * np.pi * x) + 0.08 * np.cos(4 * np.pi * x)
    u = solve(start, lambda u: u * (1 - u), t)
    for seed in range(3):
        noisy = u + 0.01 * np.random.default_rng(seed).standard_normal(u.shape)
        assert identify(noisy[:-1], noisy[1:]).boundary == "periodic"
