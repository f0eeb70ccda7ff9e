"""The claims, in a folder per subject. Modules whose names start with an underscore hold only helpers."""

import importlib
import pkgutil

from iclpde.claim import Claim


def all_claims() -> list[Claim]:
    """Every built-in claim, subject by subject: a module's `CLAIMS`, or else each that it defines."""
    modules = pkgutil.walk_packages(__path__, f"{__name__}.")
    names = [info.name for info in modules if not info.ispkg and "._" not in info.name]
    claims: list[Claim] = []
    for module in map(importlib.import_module, names):
        claims += getattr(module, "CLAIMS", [v for v in vars(module).values() if isinstance(v, Claim)])
    return claims
