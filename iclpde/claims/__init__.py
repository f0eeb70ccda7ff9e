"""The claims, in a folder per subject. Each module whose name has no leading underscore lists its own in `CLAIMS`."""

import importlib
import pkgutil

from iclpde.claim import Claim


def all_claims() -> list[Claim]:
    """Every built-in claim, subject by subject."""
    modules = pkgutil.walk_packages(__path__, f"{__name__}.")
    names = [module.name for module in modules if not module.ispkg and "._" not in module.name]
    return [claim for name in names for claim in importlib.import_module(name).CLAIMS]
