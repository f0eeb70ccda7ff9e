"""The claims, one module per topic. Each public module lists its own in `CLAIMS`."""

import importlib
import pkgutil

from iclpde.claim import Claim


def all_claims() -> list[Claim]:
    """Every built-in claim, topic by topic."""
    topics = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    return [claim for topic in topics for claim in importlib.import_module(f"{__name__}.{topic}").CLAIMS]
