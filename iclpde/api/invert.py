"""`iclpde.invert`."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

import elliptic
from elliptic.arrays import Array
from elliptic.fields import at_cell_nodes, weighted_terms
from elliptic.instruments import direct_solve
from iclpde.files import output, recognisers
from iclpde.files.ownership import owning
from iclpde.files.pairs import read_pairs
from iclpde.files.problem import ProblemFile, read_problem
from iclpde.inversion.fields import field_mesh
from iclpde.inversion.summary import PARTS, summarise
from iclpde_errors import InputError

OUTPUTS = {
    "result.json": recognisers.is_result,
    "fields.vtu": recognisers.is_fields,
    "fields.png": recognisers.is_fields_picture,
    "predictions.csv": recognisers.is_predictions,
}


def invert(
    problem: output.PathLike | Mapping[str, Any],
    *,
    out: output.PathLike | None = None,
    solver: Literal["direct", "transformer"] = "direct",
    tags: str | None = None,
    f: Any = None,
    u: Any = None,
    sensors: Any = None,
    noise: Any = None,
    new_f: Any = None,
) -> dict[str, Any]:
    """Fit a problem's coefficients to its pairs, and return the content of result.json.

    `problem` is a TOML file, or a dictionary with the same keys. `f`, `u`, `sensors`, `noise` and `new_f` replace
    the entries of its [data] section, and may be arrays or data frames. Given new sources, the result also has
    `predictions`, an array with a row per node. Files are written only if there is an `out`.
    """

    def transformer(Z: Array, G: Array, b: Array) -> Array:
        from icl_theory import solve_instrumental

        solution = solve_instrumental(Z, G, b)
        depths.append(solution.depth)
        return solution.z

    solvers, depths = {"direct": direct_solve, "transformer": transformer}, list[int]()
    if solver not in solvers:
        raise InputError(f'The solver is {solver!r}, but it must be "direct" or "transformer".')
    data = {"f": f, "u": u, "sensors": sensors, "noise": noise, "new_f": new_f}
    data |= {key: Path(name).absolute() for key, name in data.items() if isinstance(name, str | Path)}
    spec, folder = read_problem(problem, tags=tags, **data), Path(out or "")
    predicts = spec.data.new_f is not None or bool(spec.conditions.listed_pairs(new=True))
    outputs = {folder / name: is_ours for name, is_ours in OUTPUTS.items()}
    stale = {} if predicts else dict([outputs.popitem()])

    with nullcontext() if out is None else owning(outputs, stale=stale, inputs=spec.inputs) as make_way:
        pairs = read_pairs(spec)
        fit = elliptic.invert(
            spec.family,
            pairs.sources,
            pairs.observed,
            sensors=pairs.sensors,
            noise=pairs.noise,
            box=spec.bounds,
            solve=solvers[solver],
            new_loads=pairs.new_sources,
        )
        files = [path.name for path in outputs if make_way]
        about = {"solver": solver, "layers": depths, "files": files}
        result = output.plain(summarise(spec, pairs, fit) | about)
        predictions = spec.domain.at_points(fit.predictions, pairs.new_loads).T
        if make_way:
            make_way()
            output.write_json(folder / "result.json", result)
            if predicts:
                output.write_csv(folder / "predictions.csv", [], predictions)
            _write_fields(folder, spec, fit, predictions)
    return result | {"predictions": predictions} if predicts else result


def _write_fields(folder: Path, spec: ProblemFile, fit: elliptic.Inversion, predictions: Array) -> None:
    """The mesh is written while Matplotlib loads and draws."""
    spec.family.free_factors()
    space = spec.domain.space
    fields = {part: at_cell_nodes(space, weighted_terms(spec.family, fit.z, part)) for part in PARTS}
    with output.atomic(folder / "fields.vtu") as scratch, ThreadPoolExecutor() as pool:
        writing = pool.submit(lambda: field_mesh(spec, fit, fields, predictions).write(scratch))
        from iclpde.inversion.picture import save_picture

        save_picture(folder / "fields.png", spec, fit, fields)
        writing.result()
