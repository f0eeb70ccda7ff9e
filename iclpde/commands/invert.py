"""`iclpde invert`: coefficients and a hidden source from the user's pairs."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal


def invert(problem: Path, /, *, out: Path, solver: Literal["direct", "transformer"] = "direct") -> None:
    """Recover a, V and a hidden source in -div(a grad u) + V u = f + source from your pairs (f, u).

    u may be noisy, and the noise's size need not be known. For a first try, run `iclpde examples demo` and
    then `iclpde invert demo/plate.toml --out plate`.

    Parameters
    ----------
    problem
        The TOML file that names the mesh, the modes and the data.
    out
        The folder for result.json, fields.vtu, fields.png and, given new sources, predictions.csv.
    solver
        What solves each linear system: a direct solve, or the constructed transformer's doubling head.
    """
    import elliptic
    from elliptic.arrays import Array
    from elliptic.instruments import direct_solve
    from icl_theory import solve_instrumental
    from iclpde.files import output
    from iclpde.files.pairs import read_pairs
    from iclpde.files.problem import read_problem
    from iclpde.inversion.fields import cell_fields, field_mesh
    from iclpde.inversion.mesh_error import with_mesh_error
    from iclpde.inversion.summary import describe, summarise

    spec = read_problem(problem)
    names = ["result.json", "fields.vtu", "fields.png", *["predictions.csv"] * ("new_f" in spec.data.values)]
    for name in names:
        output.check_output(out / name, inputs=spec.inputs)
    pairs, depths = read_pairs(spec), []

    def transformer(Z: Array, G: Array, b: Array) -> Array:
        solution = solve_instrumental(Z, G, b)
        depths.append(solution.depth)
        return solution.z

    def fit_to(observed: Array) -> elliptic.Inversion:
        solve = transformer if solver == "transformer" else direct_solve
        return elliptic.invert(
            spec.family, pairs.loads, observed, sensors=pairs.sensors, box=spec.bounds, solve=solve
        )

    fit, mesh_error = with_mesh_error(spec, pairs, fit_to)
    predictions = mesh_error.predictions
    if predictions is None:
        new = pairs.new_loads
        predictions = elliptic.predict(spec.family, fit.z, new) if len(new) else new
    result = summarise(spec, pairs, fit, mesh_error, predictions)
    result |= {"solver": solver, "layers": depths, "files": names}

    spec.family.free_factors()
    fields = cell_fields(spec, fit.z)
    with output.atomic(out / "fields.vtu") as scratch, ThreadPoolExecutor() as pool:
        writing = pool.submit(lambda: field_mesh(spec, fit, fields, predictions).write(scratch))
        from iclpde.drawing import canvas, save_figure
        from iclpde.inversion.picture import draw_inversion, unknown_parts

        with canvas(0.6 + 3.4 * len(unknown_parts(spec)), 5.2) as figure:
            draw_inversion(figure, spec, fit, fields)
            save_figure(figure, out / "fields.png")
        if "predictions.csv" in names:
            output.write_csv(out / "predictions.csv", [], spec.domain.at_points(predictions).T)
        writing.result()
    output.write_json(out / "result.json", result)
    print(describe(result))
    if depths:
        print(f"The transformer solved {len(depths)} systems, in at most {max(depths)} layers each.")
    print(f"Wrote {', '.join(names)} to {out}")
