"""`iclpde invert`: coefficients and a hidden source from the user's pairs."""

from pathlib import Path
from typing import Literal


def invert(
    problem: Path,
    /,
    *,
    out: Path,
    prior: Path | None = None,
    solver: Literal["direct", "transformer"] = "direct",
    tags: str | None = None,
) -> None:
    """Recover a, V and a hidden source in -div(a grad u) + V u = f + source from your pairs (f, u).

    u and f may be noisy, and the noise's size need not be known. If the model does not fit the data, the summary
    says so first, and there are no error bars. For a first try, run `iclpde examples demo` and then
    `iclpde invert demo/plate.toml --out plate`.

    Args:
        problem: The TOML file that names the mesh, the modes and the data.
        out: The folder for result.json, fields.vtu, fields.png and, given new sources, predictions.csv.
        prior: A law of a, V and the source that `iclpde learn` fitted to other tasks on this mesh.
        solver: What solves each linear system: a direct solve, or the constructed transformer's doubling head.
        tags: The mesh's array of cell tags that gives the regions, if it has several.
    """
    from iclpde.api.invert import invert
    from iclpde.inversion.summary import describe

    result = invert(problem, out=out, prior=prior, solver=solver, tags=tags)
    print(describe(result))
    print(f"Wrote {', '.join(result['files'])} to {out}")
