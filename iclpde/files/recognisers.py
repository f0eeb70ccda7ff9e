"""Whether iclpde wrote a file, told by its content. A missing or unreadable file is not ours.

Pictures and simulated arrays carry our name. Release 0.1 signed neither, so its pictures are known by the
table written with them and by their own bytes, and its records by their exact layout.
"""

import functools
import json
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

GENERATOR = "iclpde"
REPORT_SIGNATURE = f'<meta name="generator" content="{GENERATOR}">'
LATEX_SIGNATURE = f"% Written by {GENERATOR}. Its next run replaces this file, unless you delete this line."
PRIOR_HEADER = "iclpde-prior"
PLOT_COLUMNS = ["series", "style", "x", "y", "low", "high"]

Recogniser = Callable[[Path], bool]


def recogniser(test: Recogniser) -> Recogniser:
    """The same test, but False where there is no such file, or it does not even parse."""

    @functools.wraps(test)
    def guarded(path: Path) -> bool:
        try:
            return path.is_file() and test(path)
        except OSError, ValueError, EOFError, zipfile.BadZipFile:
            return False

    return guarded


def _json_with(*keys: str) -> Recogniser:
    def test(path: Path) -> bool:
        content = json.loads(path.read_bytes())
        return isinstance(content, dict) and content.keys() >= {"format", *keys}

    return recogniser(test)


def _holding(*marks: str) -> Recogniser:
    def test(path: Path) -> bool:
        content = path.read_bytes()
        return all(mark.encode() in content for mark in marks)

    return recogniser(test)


is_result = _json_with("coefficients", "stderr", "modes", "mesh_error", "files")  # result.json
is_results = _json_with("seed", "size", "versions", "claims")  # results.json
is_rates = _json_with("seed", "versions", "sections")  # rates.json
is_scores = _json_with("method", "resumed_cells", "versions", "scores")  # scores.json
is_report = _holding(REPORT_SIGNATURE)  # index.html
is_latex = _holding(LATEX_SIGNATURE)
is_stored_plot = _json_with("xlabel", "series", "slopes")
is_fields = _holding("created by meshio", 'Name="a_stderr"', 'Name="V_stderr"')  # fields.vtu


@recogniser
def is_plot_table(path: Path) -> bool:
    return next(_rows(path), None) == PLOT_COLUMNS


@recogniser
def is_signed_picture(path: Path) -> bool:
    signatures = {".pdf": "/Creator ({})", ".png": "Software\0{}", ".svg": "<dc:title>{}</dc:title>"}
    return (
        path.suffix in signatures and signatures[path.suffix].format(GENERATOR).encode() in path.read_bytes()
    )


@recogniser
def is_plot_pdf(path: Path) -> bool:
    content = path.read_bytes()
    in_our_style = b"(Matplotlib" in content and b"STIXGeneral" in content and b"/CreationDate" not in content
    return is_signed_picture(path) or (in_our_style and is_plot_table(path.with_suffix(".csv")))


@recogniser
def is_predictions(path: Path) -> bool:
    """predictions.csv has no header, so result.json must list it. Write result.json first."""
    return _listed_in_result(path) and all(map(_numbers, islice(_rows(path), 100)))


@recogniser
def is_fields_picture(path: Path) -> bool:
    """fields.png of `invert`."""
    return _is_png(path, [(800, 1040), (1480, 1040), (2160, 1040)], _listed_in_result(path))


@recogniser
def is_flux_table(path: Path) -> bool:
    """NAME_flux.csv of `forecast`."""
    rows = _rows(path)
    header = next(rows, [])
    ours = header == ["u", "flux", "wave_speed"] or bool(
        {"wave_speed_stderr", "wave_speed_stderr_1"} & {*header}
    )
    return ours and all(map(_numbers, rows))


@recogniser
def is_forecast_picture(path: Path) -> bool:
    """NAME.png of `forecast`."""
    return _is_png(path, [(2100, 620)], is_flux_table(path.with_name(f"{path.stem}_flux.csv")))


@recogniser
def is_record(path: Path) -> bool:
    """A record from `simulate` or `forecast`, in the format that its suffix names."""
    match path.suffix.lower():
        case ".csv":
            rows = _rows(path)
            corner, *positions = next(rows, [""])
            if [corner, *positions[:1]] == ["t", "x"] and len(positions) > 2:  # a system
                return _computed(_numbers(row[2:]) if _numbers(row[:2], ".15g") else [] for row in rows)
            frames = (_numbers(values) if _numbers([time], ".15g") else [] for time, *values in rows)
            return corner == "t" and bool(_numbers(positions, ".15g")) and _computed(frames)
        case ".npz":
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                return (_signed(arrays) and "t" in arrays) or (
                    set(arrays) == {"t", "x", "u", "axes"} and _computed(arrays["u"])
                )
        case ".mat":
            return _is_matlab_record(path)
    import h5py

    with h5py.File(path) as file:
        bare = set(file) == {"t-coordinate", "x-coordinate", "tensor"} and not file.attrs
        bare = bare and file["tensor"].shape[:1] == (1,) and not file["tensor"].attrs
        return _signed(file.attrs) or (bare and _computed(file["tensor"][0]))


@recogniser
def is_answer(path: Path) -> bool:
    """The file that `predict` writes."""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        return _signed(arrays) and "stderr" in arrays


@recogniser
def is_prior(path: Path) -> bool:
    """The file that `learn` writes for a problem file."""
    import safetensors

    with suppress(safetensors.SafetensorError), safetensors.safe_open(path, "numpy") as file:
        return PRIOR_HEADER in (file.metadata() or {})
    return False


def _is_matlab_record(path: Path) -> bool:
    from scipy.io import loadmat

    with path.open("rb") as file:
        if not file.read(40).startswith(b"MATLAB 5.0 MAT-file Platform"):  # as SciPy, not MATLAB, writes it
            return False
    arrays = loadmat(path)
    names = {name for name in arrays if not name.startswith("__")}
    return _signed(arrays) or (names == {"t", "x", "u", "axes"} and _computed(arrays["u"]))


def _signed(arrays: dict | np.lib.npyio.NpzFile) -> bool:
    return np.ravel(arrays.get("generator", "")).tolist() == [GENERATOR]


def _computed(rows: Iterable[ArrayLike]) -> bool:
    """Computed doubles fill all their digits, unless nothing happens. Measured values are rounded."""
    seen = []
    for row in (np.ravel(values) for values in rows):
        if row.dtype != np.float64 or not row.size:
            return False
        if any(value != float(f"{value:.12g}") for value in row[np.isfinite(row)]):
            return True
        seen.append(row)
    return len(seen) > 0 and not np.ptp(seen, axis=0 if len(seen) > 1 else None).any()


def _rows(path: Path) -> Iterator[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from (line.removesuffix("\n").split(",") for line in file)


def _numbers(texts: list[str], style: str = "") -> list[float]:
    """The values, if each is printed exactly as we print it. Otherwise none."""
    values = [float(text) for text in texts]
    return values if [format(value, style) for value in values] == texts else []


def _listed_in_result(path: Path) -> bool:
    result = path.with_name("result.json")
    return is_result(result) and path.name in json.loads(result.read_bytes())["files"]


def _is_png(path: Path, released_pixels: list[tuple[int, int]], has_company: bool) -> bool:
    with path.open("rb") as file:
        head = file.read(200)
    unsigned = b"Software\0Matplotlib" in head and struct.unpack(">II", head[16:24]) in released_pixels
    return f"Software\0{GENERATOR}".encode() in head or (unsigned and has_company)
