import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.io import savemat

from iclpde import InputError
from iclpde.drawing import canvas, save_figure
from iclpde.files import recognisers
from iclpde.files.output import write_csv, write_json
from iclpde.files.ownership import owning
from iclpde.files.records import Record, write_record

T, X = np.linspace(0, 1, 3), np.linspace(0, 1, 5)
U = np.random.default_rng(0).random((3, 5))
RESULT = {"format": 1} | dict.fromkeys(["coefficients", "stderr", "modes", "mesh_error", "files"], ())


def says_ours(path):
    return path.is_file() and path.read_text() == "ours"


def test_a_users_file_is_refused_before_the_work_and_again_before_the_writing(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("ours")
    with pytest.raises(InputError, match=r"a\.txt is not an earlier"), owning({path: says_ours}) as make_way:
        path.write_text("mine")
        make_way()
    with pytest.raises(InputError, match=r"a\.txt is not an earlier"), owning({path: says_ours}):
        pytest.fail("the work began")
    assert list(tmp_path.iterdir()) == [path]


def test_only_our_stale_files_go_and_never_an_input(tmp_path):
    for name, text in {"stale": "ours", "users": "mine", "input": "ours"}.items():
        (tmp_path / name).write_text(text)
    stale = {tmp_path / name: says_ours for name in ("stale", "users", "input", "absent")}
    with owning({tmp_path / "new": says_ours}, stale=stale, inputs=[tmp_path / "input"]) as make_way:
        assert (tmp_path / "stale").exists()
        make_way()
    assert {path.name for path in tmp_path.iterdir()} == {"users", "input"}


def test_one_run_at_a_time_on_a_file_and_no_folder_left_behind(tmp_path):
    first, second = ({tmp_path / "new" / "deep" / name: says_ours} for name in "ab")
    with owning(first), owning(second), pytest.raises(InputError, match="Another run"), owning(first):
        pass
    assert not any(tmp_path.iterdir())


def test_a_killed_run_blocks_nobody(tmp_path):
    script = """
import pathlib, sys
from iclpde.files.ownership import owning
with owning({pathlib.Path(sys.argv[1]): bool}):
    print(flush=True)
    input()
"""
    outputs, command = {tmp_path / "a": says_ours}, [sys.executable, "-c", script, tmp_path / "a"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        with pytest.raises(InputError, match="Another run"), owning(outputs):
            pass
        run.kill()
    with owning(outputs):
        pass
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".mat", ".h5"])
def test_a_computed_record_is_ours_and_a_measured_one_is_not(tmp_path, suffix):
    path = tmp_path / f"r{suffix}"
    at_rest = np.vstack([0 * U[:2], U[2:].round(3)])
    for u, ours in [(U, True), (np.ones((3, 5)), True), (U.round(4), False), (at_rest, False)]:
        write_record(path, Record(T, X, u))
        assert recognisers.is_record(path) == ours


def test_a_users_record_in_our_layout_is_not_ours(tmp_path):
    header = "t," + ",".join(f"{x:g}" for x in X)
    np.savetxt(tmp_path / "a.csv", np.c_[T, U], delimiter=",", header=header, comments="")
    write_csv(tmp_path / "pandas.csv", ["t", *X.tolist()], np.c_[T, U])
    np.savez(tmp_path / "a.npz", t=T, x=X, u=U)
    savemat(tmp_path / "a.mat", {"t": T, "x": X, "u": U})
    for name, tensor in {"many.h5": np.stack([U, U]), "single.h5": U[None].astype("f4")}.items():
        with h5py.File(tmp_path / name, "w") as file:
            file.update({"t-coordinate": T, "x-coordinate": X, "tensor": tensor})
    assert not any(map(recognisers.is_record, tmp_path.iterdir()))


def test_signed_arrays_are_ours(tmp_path):
    arrays = {"t": T, "x": X, "u": U.round(2)}
    np.savez(tmp_path / "a.npz", **arrays, generator="iclpde")
    savemat(tmp_path / "a.mat", arrays | {"generator": "iclpde"})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["generator"] = "iclpde"
    assert all(map(recognisers.is_record, tmp_path.iterdir()))


@pytest.mark.parametrize("content", [b"", b"\n", b"my notes\n", b"[1]", b"t,1\n\n", bytes(range(256))])
def test_no_recogniser_takes_or_chokes_on_a_strangers_file(tmp_path, content):
    for suffix in (".csv", ".npz", ".mat", ".h5", ".json"):
        path = tmp_path / f"a{suffix}"
        path.write_bytes(content)
        assert not any(test(path) for name, test in vars(recognisers).items() if name.startswith("is_"))


def test_pictures_are_known_by_signature_or_by_company_and_size(tmp_path):
    picture, table = tmp_path / "next.png", tmp_path / "next_flux.csv"
    with canvas(1, 1) as figure:
        save_figure(figure, picture)
        save_figure(figure, tmp_path / "plot.pdf")
    assert recognisers.is_forecast_picture(picture) and recognisers.is_plot_pdf(tmp_path / "plot.pdf")
    Figure(figsize=(10.5, 3.1)).savefig(picture, dpi=200)  # unsigned, as release 0.1 wrote it
    assert not recognisers.is_forecast_picture(picture)
    write_csv(table, ["u", "flux", "wave_speed"], U[:, :3])
    assert recognisers.is_forecast_picture(picture)
    Figure().savefig(picture)
    assert not recognisers.is_forecast_picture(picture)


def test_predictions_are_ours_if_listed_and_in_our_printing(tmp_path):
    path = tmp_path / "predictions.csv"
    write_csv(path, [], U)
    write_json(tmp_path / "result.json", RESULT)
    assert not recognisers.is_predictions(path)
    (tmp_path / "result.json").write_text(json.dumps(RESULT | {"files": [path.name]}))
    assert recognisers.is_predictions(path)
    np.savetxt(path, U, delimiter=",")
    assert not recognisers.is_predictions(path)
