"""What can be read off a prompt without solving: its records, the pairs worth fitting, its noise and its ends."""

import math

import numpy as np

from conservation.prompts import examples
from conservation.weno import Boundary

TRAVEL = 0.08  # of the domain: far enough for the flux to stand out from noise and from the grid


def records_in(conditions: np.ndarray, qois: np.ndarray) -> list[np.ndarray]:
    """Join pairs into records wherever one starts on the frame that the last one ended on."""
    breaks = 1 + np.flatnonzero((conditions[1:] != qois[:-1]).any(axis=1))
    return [
        np.vstack([c[:1], q])
        for c, q in zip(np.split(conditions, breaks), np.split(qois, breaks), strict=True)
    ]


def travel(conditions: np.ndarray, qois: np.ndarray) -> float:
    """About how far the waves move: the mass that passes a point, over the size of the waves."""
    passed = np.cumsum(qois - conditions, axis=-1) / qois.shape[-1]
    return float(passed.std() / (conditions.std(axis=-1).mean() + 1e-30))


def wavelength(frames: np.ndarray) -> float:
    """The length of the waves that carry most mass: 1 / k for a sine that repeats k times, and at most 1."""
    waves = frames - frames.mean(axis=-1, keepdims=True)
    mass = np.cumsum(waves, axis=-1).std(axis=-1).mean() / frames.shape[-1]
    return float(min(1, (2 * np.pi * mass + 1e-30) / (waves.std(axis=-1).mean() + 1e-30)))


def nearest_shift(conditions: np.ndarray, qois: np.ndarray) -> float:
    """The shift that best lays the conditions over the QoIs. Of a pattern's repeats, it takes the nearest."""
    shifts = np.fft.fftfreq(8 * qois.shape[-1])
    spectrum = np.sum(np.fft.rfft(qois) * np.fft.rfft(conditions).conj(), axis=0)
    overlap = np.fft.irfft(np.r_[0, spectrum[1:]], len(shifts))
    return float(shifts[np.argmax(overlap * (1 - 0.05 * np.abs(shifts)))])


def informative_stride(records: list[np.ndarray]) -> int:
    """The least number of frames over which waves move `TRAVEL`, or a sixth of their length if that is less.

    The shortest record must have pairs to spare.
    """
    shortest = min(map(len, records))
    most, stride = max(1, min(shortest // 2, shortest - 5)), 1
    far = min(TRAVEL, wavelength(examples(records, count=6)[0]) / 6)
    while stride < most and travel(*examples(records, stride, count=6)) < far:
        stride = min(most, stride + 1 + stride // 4)
    return stride


def covering_pairs(records: list[np.ndarray], stride: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` evenly spread pairs, and the first of any record whose values in [-1, 1] those would leave unseen."""
    levels = np.linspace(-1, 1, 81)

    def reached(frame: np.ndarray) -> np.ndarray:
        return (frame.min() <= levels) & (levels <= frame.max())

    conditions, qois = examples(records, stride, count=count)
    seen = np.any([reached(frame) for frame in conditions], axis=0)
    for record in sorted(records, key=lambda record: -np.ptp(record[0])):
        if np.sum(reached(record[0]) & ~seen) > 1:
            conditions, qois = np.vstack([record[0], conditions]), np.vstack([record[stride], qois])
            seen |= reached(record[0])
    return conditions, qois


def widest_gap(frames: np.ndarray) -> tuple[float, float] | None:
    """An interval of [-1, 1] that occurs only inside jumps or not at all, if one covers a quarter of it.

    A jump shows the mean wave speed between its two sides, and nothing of the flux's shape there.
    """
    low, high = np.minimum(frames[:, 1:], frames[:, :-1]), np.maximum(frames[:, 1:], frames[:, :-1])
    rise = np.pad(high - low, ((0, 0), (1, 1)))
    # A steep wave is no jump if it rises alike in the cells on both sides.
    gentle = rise[:, 1:-1] < np.maximum(
        2 * np.minimum(rise[:, 2:], rise[:, :-2]), max(0.2, 10 / frames.shape[1])
    )
    order = np.argsort(low[gentle])
    starts, ends = np.maximum.accumulate(high[gentle][order])[:-1], low[gentle][order][1:]
    if not len(starts) or (ends - starts).max() < 0.5:
        return None
    widest = (ends - starts).argmax()
    return float(starts[widest]), float(ends[widest])


def mass_drift(records: list[np.ndarray], noise: float) -> float:
    """The largest change of a record's mean, if noise and point samples of a shock cannot explain it; else 0."""
    ends = np.array([record[[0, -1]] for record in records])
    change = ends[:, 1] - ends[:, 0]
    curvature = np.roll(ends, 1, axis=-1) - 2 * ends + np.roll(ends, -1, axis=-1)
    sampling = np.abs(curvature).mean(axis=-1).sum(axis=-1) / 4  # half a jump, in one cell of each frame
    allowed = sampling + 5 * noise * (2 / ends.shape[-1]) ** 0.5 + 0.03 * np.abs(change).mean(axis=-1) + 1e-4
    drift = change.mean(axis=-1) * (np.abs(change.mean(axis=-1)) > allowed)
    return float(drift[np.abs(drift).argmax()])


def noise_level(frames: np.ndarray) -> float:
    """The deviation of white noise, from median differences. Shocks move a high order more, short waves a low one."""
    return min(
        float(np.median(np.abs(np.diff(frames, order))) / (0.6745 * math.comb(2 * order, order) ** 0.5))
        for order in (4, 7)
    )


def plausible_ends(conditions: np.ndarray, qois: np.ndarray) -> list[Boundary]:
    """The boundaries worth fitting, the likelier first. Values are in [-1, 1]."""
    frames = np.vstack([conditions, qois])
    beside = np.abs(frames[:, [1, -1]] - frames[:, [0, -2]]).sum(axis=1)
    if np.mean(np.abs(frames[:, 0] - frames[:, -1]) > 0.05 + 4 * beside) > 0.7:  # a lasting jump at the seam
        return ["open", "periodic"]
    mass_is_kept = np.abs((qois - conditions).mean(axis=1)).max() < 1e-5
    return ["periodic"] if mass_is_kept else ["periodic", "open"]
