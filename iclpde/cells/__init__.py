"""Independent pieces of work that run in this process, in local processes or on a Dask cluster, and resume."""

from iclpde.cells.cell import Cell, Outcome, cell_seed, step
from iclpde.cells.run import default_jobs, run_cells, running

__all__ = ["Cell", "Outcome", "cell_seed", "default_jobs", "run_cells", "running", "step"]
