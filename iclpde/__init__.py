"""The front door: files in, reports and pictures out. The working commands are functions here too."""

import importlib
from typing import TYPE_CHECKING, Any

from iclpde_errors import InputError

if TYPE_CHECKING:
    from iclpde.api.forecast import forecast
    from iclpde.api.invert import invert
    from iclpde.api.learn import learn
    from iclpde.api.predict import predict
    from iclpde.api.rates import rates
    from iclpde.api.simulate import simulate
    from iclpde.api.verify import verify

__all__ = ["InputError", "forecast", "invert", "learn", "predict", "rates", "simulate", "verify"]


def __getattr__(name: str) -> Any:
    """Each function is imported at its first use, so that importing the package stays quick."""
    if name not in __all__:
        raise AttributeError(f"module 'iclpde' has no attribute {name!r}")
    return getattr(importlib.import_module(f"iclpde.api.{name}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
