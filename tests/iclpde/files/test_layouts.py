"""One record, saved in the ways that pandas, xarray, loggers and spreadsheets save it."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from numpy.testing import assert_allclose

from iclpde import InputError
from iclpde.files.records import read_record

T, X = 30.0 * np.arange(6), 7.5 + 15 * np.arange(9)
U = np.random.default_rng(2).uniform(50, 70, (6, 9)).round(3)
WIDE = pd.DataFrame(U, pd.Index(T, name="t"), X)
LONG = WIDE.rename_axis(columns="x").stack().rename("u").reset_index()
STAMPS = pd.Timestamp("2024-03-13 23:59") + pd.to_timedelta(T, "s")


def timed(form, frame=WIDE):
    return frame.set_axis(STAMPS.strftime(form).rename("time"))


def assert_is_the_record(record, atol=1e-12):
    for found, expected in [(record.t, T), (record.x, X), (record.u, U)]:
        assert_allclose(found, expected, atol=atol)


TEXTS = {
    "unstacked": (LONG.set_index(["t", "x"]).unstack().to_csv(), {}),
    "unstacked the other way": (LONG.set_index(["x", "t"]).unstack().to_csv(), {}),
    "pivoted": (LONG.pivot(index="x", columns="t", values="u").to_csv(), {}),
    "words": (LONG.set_axis(["time", "distance", "density"], axis=1).to_csv(), {}),
    "t, z and c": (LONG.set_axis([*"tzc"], axis=1).to_csv(index=False), {}),
    "a temperature T": (LONG[["x", "t", "u"]].set_axis([*"xtT"], axis=1).to_csv(index=False), {}),
    "a row of units": (LONG.assign(t=STAMPS.repeat(9)).to_csv(index=False).replace("\n", "\n,m,-\n", 1), {}),
    "time and a temperature T": (
        LONG.set_axis(["time", "x", "T"], axis=1).sample(frac=1, random_state=0).to_csv(),
        {},
    ),
    "hyphens": (WIDE.add_prefix("T-").to_csv(), {}),
    "minutes and seconds": (WIDE.set_axis([f"0{k // 2}:{k % 2 * 3}0.0" for k in range(6)]).to_csv(), {}),
    "times without a header": (WIDE.to_csv(header=False), {"dx": 15, "axes": "t,x"}),
    "names from R": (WIDE.add_prefix("X").to_csv(), {}),
    "units": (WIDE.add_suffix(" m").to_csv(index_label="t (s)"), {}),
    "ISO dates": (timed("%Y-%m-%dT%H:%M:%SZ").to_csv(), {}),
    "a clock through midnight": (timed("%H:%M:%S").to_csv(), {}),
    "German dates": (timed("%d.%m.%Y %H:%M:%S").to_csv(sep=";", decimal=","), {}),
    "date and clock apart": (
        timed("%m/%d/%Y,%I:%M:%S %p").to_csv().replace('"', "").replace("time", "date,time"),
        {},
    ),
    "dates in a long table": (LONG.assign(t=STAMPS.repeat(9)).to_csv(index=False), {}),
    "a stated date format": (timed("%y%m%d%H%M%S").to_csv(), {"date_format": "%y%m%d%H%M%S"}),
    "a bare matrix": (WIDE.to_csv(header=False, index=False), {"dt": 30, "dx": 15}),
    "a bare matrix, x by t": (WIDE.T.to_csv(header=False, index=False), {"dt": 30, "dx": 15, "axes": "x,t"}),
    "named sensors": (WIDE.set_axis([*"abcdefghi"], axis=1).to_csv(), {"dx": 15}),
    "one of several columns": (
        LONG.assign(flow=1.5).rename(columns={"u": "speed"}).to_csv(),
        {"array": "speed"},
    ),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text(tmp_path, form):
    (tmp_path / "r.csv").write_text(TEXTS[form][0])
    assert_is_the_record(read_record(tmp_path / "r.csv", **TEXTS[form][1]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.to_csv(header=False, index=False), "--dt and --dx"),
        (WIDE.set_axis([f"0{day}/03/2024" for day in range(1, 7)]).to_csv(), "day or the month"),
        (LONG.assign(flow=1.5).rename(columns={"u": "speed"}).to_csv(index=False), "--array"),
        (WIDE.to_csv().replace("\n0.0,", "\n0.0,about "), "row 2, column 2: the cell holds 'about"),
        (WIDE.to_csv().replace("t,7.5", "t,about 7.5"), "row 1, column 2: the cell holds 'about"),
        ("t;5;15;25\n0;1.200;1.250;980\n1;1.210;1.240;985\n", "1200 or 1.200"),
    ],
    ids=range(6),
)
def test_what_is_open_is_refused(tmp_path, text, message):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_record(tmp_path / "r.csv")


def test_a_workbook_with_dates_and_a_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "r.xlsx") as book:
        pd.DataFrame(["Ring road"]).to_excel(book, sheet_name="About", header=False, index=False)
        WIDE.set_axis(STAMPS.rename("time")).to_excel(book, sheet_name="Data", startrow=3, startcol=1)
    record = read_record(tmp_path / "r.xlsx")
    assert_is_the_record(record)
    assert "sheet 'Data'" in record.reading and "6 times from 0 to 150" in record.reading


def test_packed_values_are_unpacked_and_fill_values_are_gaps(tmp_path):
    with h5py.File(tmp_path / "r.h5", "w") as file:
        file.update({"t": T, "x": X, "u": np.round((U - 60) / 0.001).astype("i2")})
        file["u"].attrs.update(scale_factor=0.001, add_offset=60.0, _FillValue=np.int16(-32768))
    assert_is_the_record(read_record(tmp_path / "r.h5"), atol=1e-9)
    with h5py.File(tmp_path / "r.h5", "a") as file:
        file["u"][2, 3] = -32768
    assert np.argwhere(np.isnan(read_record(tmp_path / "r.h5").u)).tolist() == [[2, 3]]


def test_a_named_column_without_values_is_a_gap(tmp_path):
    WIDE.reindex(columns=[*X, 142.5]).to_csv(tmp_path / "r.csv")
    u = read_record(tmp_path / "r.csv").u
    assert np.allclose(u[:, :-1], U) and np.isnan(u[:, -1]).all()


def test_netcdf_with_dates_and_several_arrays(tmp_path):
    arrays = {"speed": (("station", "when"), U.T), "flow": (("station", "when"), 2 * U.T)}
    xarray.Dataset(arrays, {"when": STAMPS, "station": X}).to_netcdf(tmp_path / "r.nc", engine="scipy")
    assert_is_the_record(read_record(tmp_path / "r.nc", array="speed"))
    with pytest.raises(InputError, match=r"several arrays that could be u.*--array"):
        read_record(tmp_path / "r.nc")


def test_a_clock_may_run_for_days(tmp_path):
    pd.DataFrame(np.tile(U, (5, 1)), [f"{(21 + k) % 24 or 24}:00" for k in range(30)], X).to_csv(
        tmp_path / "r.csv"
    )
    assert_allclose(read_record(tmp_path / "r.csv").t, 3600 * np.arange(30))


def test_times_are_not_taken_for_values(tmp_path):
    WIDE.to_csv(tmp_path / "r.csv", header=False)
    with pytest.raises(InputError, match="first column rises evenly"):
        read_record(tmp_path / "r.csv", dt=30, dx=15)


def test_a_value_outside_the_valid_range_is_a_gap(tmp_path):
    with h5py.File(tmp_path / "r.h5", "w") as file:
        file.update({"t": T, "x": X, "u": np.where(U[1, 2] == U, -999, U)})
        file["u"].attrs["valid_range"] = [0, 100]
    assert np.array_equal(np.isnan(read_record(tmp_path / "r.h5").u), U[1, 2] == U)


def test_a_bare_array(tmp_path):
    np.save(tmp_path / "r.npy", U)
    assert_is_the_record(read_record(tmp_path / "r.npy", dt=30, dx=15))
