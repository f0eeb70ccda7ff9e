"""`iclpde.invert`."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Literal

import elliptic
from elliptic import laplace
from elliptic.arrays import Array
from elliptic.fields import at_cell_nodes, cell_means, weighted_terms
from elliptic.instruments import InnerSolver, direct_solve
from elliptic.threads import one_thread
from iclpde import priors
from iclpde.files import output, recognisers
from iclpde.files.ownership import owning
from iclpde.files.pairs import Pairs, read_pairs
from iclpde.files.problem import FIELD, ProblemFile, read_problem
from iclpde.files.tasks import as_task
from iclpde.inversion.fields import field_mesh
from iclpde.inversion.maps import save_maps, summarise_fields
from iclpde.inversion.summary import PARTS, summarise
from iclpde_errors import InputError

OUTPUTS = {
    "result.json": recognisers.is_result,
    "fields.vtu": recognisers.is_fields,
    "fields.png": recognisers.is_fields_picture,
    "predictions.csv": recognisers.is_predictions,
    "predictions_stderr.csv": recognisers.is_predictions,
}
# The content of result.json, the tables of predictions, and what writes the fields to a folder.
type Answer = tuple[dict[str, Any], dict[str, Array], Callable[[Path], None]]


def invert(
    problem: output.PathLike | Mapping[str, Any],
    *,
    out: output.PathLike | None = None,
    prior: output.PathLike | priors.LearnedPrior | None = None,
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
    `predictions`, an array with a row per node. Files are written only if there is an `out`. `prior` is a law from
    `iclpde.learn`. With it, or with `log` or `field` in the problem, the predictions come with `predictions_stderr`.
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
    law, folder = None if prior is None else priors.load(prior), Path(out or "")
    spec = (law.read if law else partial(read_problem, unsaid={"a": FIELD}))(problem, tags=tags, **data)
    affine = spec.is_affine and not law
    if solver != "direct" and not affine:
        raise InputError(
            "--solver transformer is for plain modes. Leave it out with `log`, `field` or --prior."
        )
    predicts = spec.data.new_f is not None or bool(spec.conditions.listed_pairs(new=True))
    outputs = {folder / name: is_ours for name, is_ours in OUTPUTS.items()}
    stale = dict(outputs.popitem() for _ in range(2 if not predicts else int(affine)))

    inputs = [*spec.inputs, *output.paths_among(prior)]
    with nullcontext() if out is None else owning(outputs, stale=stale, inputs=inputs) as make_way:
        pairs = read_pairs(spec)
        summary, tables, write_fields = (
            _affine(spec, pairs, solvers[solver]) if affine else _fields(spec, pairs, law)
        )
        files = [path.name for path in outputs if make_way]
        result = output.plain(summary | {"solver": solver, "layers": depths, "files": files})
        tables = tables if predicts else {}
        if make_way:
            make_way()
            output.write_json(folder / "result.json", result)
            for name, table in tables.items():
                output.write_csv(folder / f"{name}.csv", [], table)
            write_fields(folder)
    return result | tables


def _affine(spec: ProblemFile, pairs: Pairs, solve: InnerSolver) -> Answer:
    fit = elliptic.invert(
        spec.family,
        pairs.sources,
        pairs.observed,
        sensors=pairs.sensors,
        noise=pairs.noise,
        box=spec.bounds,
        solve=solve,
        new_loads=pairs.new_sources,
    )
    predictions = spec.domain.at_points(fit.predictions, pairs.new_loads).T

    def write_fields(folder: Path) -> None:
        """The mesh is written while Matplotlib loads and draws."""
        spec.family.free_factors()
        space, family = spec.domain.space, spec.family
        fields = {part: at_cell_nodes(space, weighted_terms(family, fit.z, part)) for part in PARTS}

        @one_thread()
        def write_mesh(path: Path) -> None:
            means = {part: cell_means(space, getattr(family, part), fit) for part in "aV"}
            field_mesh(spec.domain, fields, means, predictions).write(path)

        with output.atomic(folder / "fields.vtu") as scratch, ThreadPoolExecutor() as pool:
            writing = pool.submit(write_mesh, scratch)
            from iclpde.inversion.picture import save_picture

            save_picture(folder / "fields.png", spec, fit, fields)
            writing.result()

    return summarise(spec, pairs, fit), {"predictions": predictions}, write_fields


def _fields(spec: ProblemFile, pairs: Pairs, prior: priors.LearnedPrior | None) -> Answer:
    fit = laplace.invert(spec.model, as_task(pairs), prior.law if prior else None, pairs.new_sources)
    predictions = spec.domain.at_points(fit.predictions, pairs.new_loads).T
    stderr = spec.domain.errors_at_points(fit.stderr).T * (1.0 if fit.model_check.passed else float("nan"))

    def write_fields(folder: Path) -> None:
        fields = {part: spec.model.at_nodes(part, fit.fit.theta) for part in PARTS}
        means = {part: fit.cell_means(part) for part in PARTS}
        with output.atomic(folder / "fields.vtu") as scratch:
            field_mesh(spec.domain, fields, means, predictions).write(scratch)
        save_maps(folder / "fields.png", spec, means)

    return (
        summarise_fields(spec, pairs, fit),
        {"predictions": predictions, "predictions_stderr": stderr},
        write_fields,
    )
