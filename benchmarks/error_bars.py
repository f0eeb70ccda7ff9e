"""How often `elliptic.invert`'s 95% intervals cover the truth, and how often its model check fails.

    python benchmarks/error_bars.py [--seeds 200] [--first 0] [--cells 8] [--element P2] [KIND ...]

The data are exact solutions of the PDE, u = sin(k pi x) sin(l pi y), so they hold the mesh's error too.
"""

import argparse
from collections.abc import Callable

import numpy as np

import elliptic

TRUTH, WAVES = np.array([2.0, 0.5, 0.3, 4.0]), np.pi * np.array([(1, 1), (2, 1), (1, 2), (2, 2)])
SENSORS = 30


def solution(x, y, wave):
    return np.sin(wave[0] * x) * np.sin(wave[1] * y)


def source(x, y, wave, tilt=0.0):
    """For a = 2 + 0.5 x + 0.3 x y + tilt y and V = 4."""
    u_x = wave[0] * np.cos(wave[0] * x) * np.sin(wave[1] * y)
    u_y = wave[1] * np.sin(wave[0] * x) * np.cos(wave[1] * y)
    a = 2 + 0.5 * x + 0.3 * x * y + tilt * y
    return (a * (wave @ wave) + 4) * solution(x, y, wave) - (0.5 + 0.3 * y) * u_x - (0.3 * x + tilt) * u_y


def white(rng, values, level):
    return level * values.std() * rng.standard_normal(values.shape)


def half_noisy(rng, u):
    return np.where(np.arange(u.shape[1]) % 2, 0.5, 0.005) * u.std()


# The noise on u, from (rng, u, points), and that on a table of f, from (rng, f).
KINDS: dict[str, tuple[Callable, Callable | None]] = {
    "white": (lambda rng, u, x: white(rng, u, 0.05), None),
    "proportional": (lambda rng, u, x: 0.05 * u * rng.standard_normal(u.shape), None),
    "heavy-tailed": (lambda rng, u, x: 0.03 * u.std() * rng.standard_t(3, u.shape), None),
    "half-noisy": (lambda rng, u, x: half_noisy(rng, u) * rng.standard_normal(u.shape), None),
    "quiet-half": (  # the same data, without the noisy sensors
        lambda rng, u, x: np.where(
            np.arange(len(x)) % 2, np.nan, half_noisy(rng, u) * rng.standard_normal(u.shape)
        ),
        None,
    ),
    "by-sensor": (lambda rng, u, x: white(rng, u, 0.05) * rng.lognormal(0, 0.7, len(x)), None),
    "by-place": (lambda rng, u, x: white(rng, u, 0.1) * (0.1 + x[:, 0]), None),
    "by-pair": (lambda rng, u, x: white(rng, u, 0.05) * rng.lognormal(0, 0.7, (len(u), 1)), None),
    "gaps": (lambda rng, u, x: np.where(rng.random(u.shape) < 0.3, np.nan, white(rng, u, 0.05)), None),
    "exact-table": (lambda rng, u, x: white(rng, u, 0.05), lambda rng, f: 0.0),
    "f": (lambda rng, u, x: 0.0, lambda rng, f: white(rng, f, 0.1)),
    "f-and-u": (lambda rng, u, x: white(rng, u, 0.05), lambda rng, f: white(rng, f, 0.1)),
    "both-proportional": (
        lambda rng, u, x: 0.05 * u * rng.standard_normal(u.shape),
        lambda rng, f: 0.1 * f * rng.standard_normal(f.shape),
    ),
    "missing-mode": (lambda rng, u, x: white(rng, u, 0.02), None),
}


def trial(family: elliptic.EllipticFamily, kind: str, at_sensors: bool, seed: int) -> elliptic.Inversion:
    rng, (on_u, on_f) = np.random.default_rng(seed), KINDS[kind]
    points = rng.uniform(0.05, 0.95, (SENSORS, 2)) if at_sensors else family.space.nodes
    tilt = 0.6 * (kind == "missing-mode")
    f = [lambda x, y, wave=wave: source(x, y, wave, tilt) for wave in WAVES]
    if on_f:
        table = np.array([one(*family.space.all_nodes.T) for one in f])
        f = elliptic.AtNodes(table + on_f(rng, table))
    u = np.array([solution(*points.T, wave) for wave in WAVES])
    return elliptic.invert(family, f, u + on_u(rng, u, points), sensors=points if at_sensors else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), choices=KINDS)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--cells", type=int, default=8)
    parser.add_argument("--element", default="P2")
    options = parser.parse_args()
    space = elliptic.finite_elements("square", options.cells, options.element)
    family = elliptic.EllipticFamily(
        space, a=0.0, a_modes=[1.0, lambda x, y: x, lambda x, y: x * y], V_modes=[1.0]
    )
    print(f"{'noise':18}{'u at':9}{'covered':>8}{'by coefficient':>22}{'alarms':>8}{'rms error of a':>16}")
    for kind in options.kinds:
        for at_sensors in (False, True):
            fits = [trial(family, kind, at_sensors, options.first + seed) for seed in range(options.seeds)]
            errors, bars = np.array([fit.z - TRUTH for fit in fits]), np.array([fit.stderr for fit in fits])
            passed = np.array([fit.model_check.passed for fit in fits])
            covered = (abs(errors) < 1.96 * bars)[passed].sum(0) / max(passed.sum(), 1)
            each = " ".join(f"{share:.0%}" for share in covered)
            print(
                f"{kind:18}{'sensors' if at_sensors else 'nodes':9}{covered.mean():8.1%}{each:>22}"
                f"{1 - passed.mean():8.1%}{np.sqrt(np.mean(errors[:, :3] ** 2)):16.3g}",
                flush=True,
            )


if __name__ == "__main__":
    main()
