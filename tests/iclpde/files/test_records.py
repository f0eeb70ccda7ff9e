import h5py
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from conservation.spacing import even_grid
from iclpde.files.records import WRITABLE, Record, read_record, write_record


def wave(t, x):
    return np.sin(2 * np.pi * (x - 0.3 * t[:, None])) + 0.25


T, X = np.arange(11) / 30, (np.arange(16) + 0.5) / 16
U = wave(T, X)
NODES = np.linspace(0, 1, 41)


def matrix(corner="t", down=T, across=X, values=U, digits=""):
    rows = [[f"{at:{digits}}", *map(str, row)] for at, row in zip(down, values, strict=True)]
    return "".join(",".join(row) + "\n" for row in [[corner, *(f"{at:{digits}}" for at in across)], *rows])


def columns(order):
    points = [{"t": t, "x": x, "u": U[i, j]} for j, x in enumerate(X) for i, t in enumerate(T)]
    return ",".join(order) + "\n" + "".join(",".join(str(p[k]) for k in order) + "\n" for p in points)


def read(tmp_path, text, **options):
    (tmp_path / "record.csv").write_bytes(text.encode())
    return read_record(tmp_path / "record.csv", **options)


def assert_is_the_wave(record, rtol=1e-12):
    assert_allclose(record.t, T, rtol=1e-12)
    assert_allclose(record.x, X, rtol=1e-12)
    assert_allclose(record.u, U, rtol=rtol)
    assert (record.dt, record.dx, record.length) == pytest.approx((1 / 30, 1 / 16, 1), rel=1e-12)


TEXTS = {
    "clean": matrix(),
    "German": "\ufeffVersuch 3;;\r\n\r\n"
    + matrix().replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "tabs and units": matrix("Time (s)").replace(",", "\t"),
    "savetxt": "# " + matrix().replace(",", " "),
    "x by t": matrix("X", X, T, U.T),
    "both axes in the corner": matrix(r"x \ t", X, T, U.T),
    "labelled positions": "t," + ",".join(f"x={x}" for x in X) + "\n" + matrix().partition("\n")[2],
    "rounded to decimals": matrix(digits=".3f"),
    "rounded to digits": matrix(digits=".3g"),
    "latest first": matrix("t", T[::-1], X[::-1], U[::-1, ::-1]),
    "row numbers": "".join(f"{i - 1 if i else ''},{row}\n" for i, row in enumerate(matrix().splitlines())),
    "repeated end": matrix(across=np.append(X, X[0] + 1), values=np.c_[U, U[:, 0]]),
    "a row per point": columns("txu"),
    "a row per point, reordered": columns("uxt"),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_people_save_it(tmp_path, form):
    assert_is_the_wave(read(tmp_path, TEXTS[form]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (matrix(down=[0, 1, 1, 2], values=U[:4]), "row 4: t = 1 appears twice"),
        (matrix(across=X**1.1), "row 1, column .*evenly spaced"),
        (matrix(across=X + 0.004 * (X > 0.5)), "row 1, column 10: x goes"),
        (matrix(""), "times or positions"),
        (matrix().partition("\n")[2], "no header"),
        (matrix(across=[f"x_{j}" for j in range(16)]), "gives the positions"),
        (columns("txu") + "0.0,0.03125,7.0\n", "row 178.*appears twice"),
    ],
    ids=range(7),
)
def test_bad_grids_and_ambiguity_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@given(st.floats(0.01, 10), st.floats(-50, 50), st.integers(3, 300), st.sampled_from([".3f", ".6g", ".5e"]))
@example(2.1301, 0, 11, ".3f")
def test_a_rounded_grid_is_recovered_to_the_digits_printed(step, start, count, digits):
    exact = start + step * np.arange(count)
    printed = np.array([float(f"{value:{digits}}") for value in exact])
    grid = even_grid(printed, "t", str)
    assert_allclose(np.diff(grid), grid[1] - grid[0], rtol=1e-8)
    assert_allclose(grid, exact, atol=1e-3 + 1e-5 * np.abs(exact).max())


def test_times_summed_in_single_precision_are_even():
    summed = np.cumsum(np.full(200, 0.01, np.float32)).astype(float)
    exact, grid = np.arange(1, 201) / 100, even_grid(summed, "t", str)
    assert np.ptp(np.diff(grid)) < 1e-14
    assert_allclose(grid, exact, atol=2 * np.abs(summed - exact).max())


BUMP = np.maximum(0, 0.04 - (NODES - 0.4 - 0.3 * T[:, None]) ** 2)
DECAY = np.exp(-T)[:, None]


@pytest.mark.parametrize(
    ("x", "u", "periodic", "cells"),
    [
        pytest.param(NODES, wave(T, NODES), None, 40, id="a wave crosses the ends"),
        pytest.param(NODES, DECAY * np.sin(2 * np.pi * NODES), None, 40, id="a node stands at the ends"),
        pytest.param(NODES, BUMP, None, 41, id="open ends at rest"),
        pytest.param(NODES, DECAY * NODES**2 * (1 - NODES), None, 41, id="ends held at zero"),
        pytest.param(X, DECAY * np.cos(2 * np.pi * X), None, 16, id="a mirror image"),
        pytest.param(NODES, wave(T, NODES), False, 41, id="said to be open"),
        pytest.param(NODES, BUMP, True, 40, id="said to be periodic, from 0 to 1"),
        pytest.param(NODES[:-1], BUMP[:, :-1], True, 40, id="said to be periodic, a step short of 1"),
    ],
)
def test_only_a_repeated_point_is_dropped_and_it_is_written_back(tmp_path, x, u, periodic, cells):
    record = read(tmp_path, matrix(across=x, values=u), periodic=periodic)
    assert_array_equal(record.u, u[:, :cells])
    assert record.repeated_end == (cells < len(x))
    write_record(tmp_path / "out.npz", record.with_frames([9.0], record.u[-1:]))
    with np.load(tmp_path / "out.npz") as written:
        assert_array_equal(written["x"], x)
        assert_allclose(written["u"], u[-1:], atol=1e-14)


def test_output_is_on_the_users_own_x(tmp_path):
    text = matrix(down=np.arange(11), across=X[::-1], values=U[:, ::-1], digits=".3g")
    write_record(tmp_path / "out.csv", read(tmp_path, text))
    assert (tmp_path / "out.csv").read_text() == text


@pytest.mark.parametrize("suffix", [*WRITABLE, ".NPZ"])
@pytest.mark.parametrize("frames", [1, 11, 16])
def test_what_is_written_reads_back(tmp_path, suffix, frames):
    t = np.arange(frames) / 8
    write_record(tmp_path / f"r{suffix}", Record(t, X, wave(t, X)))
    record = read_record(tmp_path / f"r{suffix}")
    for found, written in [(record.t, t), (record.x, X), (record.u, wave(t, X))]:
        assert_array_equal(found, written)


@pytest.mark.parametrize(
    "arrays",
    [
        {"T": T, "X": X, "U": U},
        {"t": T[:, None], "x": X[None], "usol": U.T + 1e-10j},
        {"time": T, "x": X, "density": U, "viscosity": 0.1},
        dict(zip("tx", np.meshgrid(T, X), strict=True)) | {"u": U.T},
    ],
)
def test_arrays_as_people_save_them(tmp_path, arrays):
    np.savez(tmp_path / "r.npz", **arrays)
    savemat(tmp_path / "r.mat", arrays)
    assert_is_the_wave(read_record(tmp_path / "r.npz"))
    assert_is_the_wave(read_record(tmp_path / "r.mat"))


def test_matlab_hdf5(tmp_path):
    with h5py.File(tmp_path / "r.mat", "w", userblock_size=512) as file:
        file.update({"t": T[None], "x": X[:, None], "u": U.T})
    assert_is_the_wave(read_record(tmp_path / "r.mat"))


def test_pdebench_has_samples_single_precision_and_one_time_too_many(tmp_path):
    arrays = {"tensor": [0 * U, U], "t-coordinate": np.arange(12) / 30, "x-coordinate": X}
    with h5py.File(tmp_path / "r.hdf5", "w") as file:
        file.update({name: np.float32(values) for name, values in arrays.items()})
    assert_is_the_wave(read_record(tmp_path / "r.hdf5", sample=1), rtol=1e-7)
    for sample in (None, 2, -1):
        with pytest.raises(ValueError, match="2 samples, numbered 0 to 1"):
            read_record(tmp_path / "r.hdf5", sample=sample)


def test_pdebench_with_a_group_per_sample(tmp_path):
    with h5py.File(tmp_path / "r.h5", "w") as file:
        for group, u in [("0000", 0 * U), ("0001", U)]:
            file.update({f"{group}/data": u[..., None], f"{group}/grid/t": T, f"{group}/grid/x": X})
    assert_is_the_wave(read_record(tmp_path / "r.h5", sample=1))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"tme": T, "x": X, "u": U}, "no array named t; it has: 'tme'"),
        ({"t": T, "x": X, "u": U[:5]}, r"shape \(5, 16\)"),
        ({"t": X, "x": X, "u": wave(X, X)}, "either way round"),
        ({"t": T, "x": X, "u": U * 1j}, "complex"),
        ({"t": T, "x": X, "u": U.astype(object)}, "plain numeric arrays"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "r.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_record(tmp_path / "r.npz")


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.6])
def test_a_cut_off_file_is_refused(tmp_path, suffix, kept):
    path = tmp_path / f"r{suffix}"
    write_record(path, Record(T, X, U))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=path.name):
        read_record(path)


def test_a_huge_array_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "r.h5", "w") as file:
        file.update({"t": T, "x": X})
        file.create_dataset("u", (10**6, 10**6), "f4", chunks=True)
    with pytest.raises(ValueError, match="limit"):
        read_record(tmp_path / "r.h5")


@pytest.mark.parametrize(
    ("name", "shape", "length", "initial"),
    [
        ("burgers/pinns_burgers_shock.mat", (100, 255), 2, lambda x: -np.sin(np.pi * x)),
        ("burgers/pysindy_burgers.mat", (101, 256), 16, lambda x: np.exp(-((x + 2) ** 2))),
    ],
)
def test_public_burgers_files(reference_data, name, shape, length, initial):
    record = read_record(reference_data / name)
    assert record.u.shape == shape
    assert record.length == pytest.approx(length)
    assert_allclose(record.u[0], initial(record.x), atol=1e-12)


def test_gaps_marks_and_uneven_times_are_read(tmp_path):
    times, values = np.array([0, 0.01, 0.03, 0.04]), U[:4].copy()
    values[1, 3], values[2, 5], values[3, -1] = np.nan, -999, np.nan
    record = read(tmp_path, matrix(down=times, values=values).replace("nan", "", 1))
    assert (
        np.array_equal(record.t, times)
        and record.dt == pytest.approx(0.01)
        and "3 of the values" in record.reading
    )
    assert np.argwhere(np.isnan(record.u)).tolist() == [[1, 3], [2, 5], [3, 15]]
    assert np.isnan(read(tmp_path, columns("txu").rsplit("\n", 2)[0]).u).sum() == 1


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".mat", ".h5"])
def test_a_system_reads_back(tmp_path, suffix):
    path, u = tmp_path / f"system{suffix}", np.stack([2 + U, U**2], axis=1)
    write_record(path, Record(T, X, u, names=("h", "u")))
    record = read_record(path)
    assert record.names == ("h", "u") and np.array_equal(record.u, u)
    assert np.array_equal(read_record(path, array="u").u, U**2)
    assert np.array_equal(read_record(path, array="u,h").u, u[:, ::-1])
