"""`iclpde claims`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Source = Annotated[Path | None, Parameter(name="--from")]


def claims(*ids: str, source: Source = None) -> None:
    """List the claims: id, expected verdict and source. A claim named by its id is also stated, with its parameters.

    Args:
        ids: Ids, topics or globs, such as weno.order, weno or "rate.*". The default is every claim.
        source: A Python file that defines CLAIMS, to list instead of the built-in claims.
    """
    from iclpde.catalogue import select_claims
    from iclpde.parameters import parameters_of

    chosen = select_claims(ids, source)
    width = max((len(claim.id) for claim in chosen), default=0)
    for claim in chosen:
        print(f"{claim.id:{width}}  {claim.finding(claim.expected):18}  {claim.source}")
        if claim.id in ids:
            print(f"    {claim.statement}")
            defaults = [f"{name}={each.default}" for name, each in parameters_of(claim.measure).items()]
            print(f"    Parameters: {' '.join(defaults) or 'none'}")
