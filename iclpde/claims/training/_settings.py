"""The tasks that the claims on training share, and their descriptions."""

from elliptic.experiments.small_rows import element_rows
from icl_theory.experiments.training import gaussian_rows

KINDS = {"Gaussian": gaussian_rows, "finite-element": element_rows}
TASKS = (
    "Tasks have $K = 3$ uniform coefficients of unit variance, 4 rows per pair and noise of deviation 0.2 "
    "on $b$. Gaussian rows have a rotated covariance with eigenvalues 2, 0.75 and 0.25. Finite-element rows "
    "come from P1 elements on 5 x 5 cells, with two modes of $a$, one of $V$, and four smooth test "
    "functions. The risk is the squared error of $z$ per coordinate, clipped at 3. "
)
TRAINING = (
    "A network has the shapes and the forward pass of the constructed one, with 3 heads of size 1 and 3 tied "
    "layers, each of which ends by limiting the tokens' size. "
    "All its 600 weights start at random, and Adam trains them in batches of 32. "
)
SINE_TASK = (
    r"The task is $-0.1\,(a u')' + V u = f$ on $(0, 1)$ in the basis $\sin k \pi x$, with $a = e^{g_1}$ and "
    r"$V = e^{2 g_2}$. The fields $g$ and the loads have independent normal sine coefficients of deviation "
    r"$1/(k^2 \pi^2 + 2)$. A long prompt is drawn through the exact law of its Gram matrix. "
)
