"""Runs an iclpde command line, and writes the seconds during which it imported or compiled to startup.txt.

Compiling is what JAX's own timers cover: tracing, lowering, and compiling or loading from the cache.
"""

import builtins
import importlib
import time
from pathlib import Path

SPANS = []


def timed(function):
    def call(*arguments, **options):
        began = time.time()
        try:
            return function(*arguments, **options)
        finally:
            SPANS.append((began, time.time()))

    return call


def covered(spans):
    """The length of the spans' union, as they nest and threads overlap."""
    total = reached = 0
    for start, end in sorted(spans):
        total, reached = total + max(0, end - max(start, reached)), max(reached, end)
    return total


if __name__ == "__main__":
    builtins.__import__, importlib.import_module = timed(builtins.__import__), timed(importlib.import_module)
    from iclpde import cli

    cli.use_compile_cache()
    import jax

    jax.monitoring.register_event_time_span_listener(
        lambda event, start, end, **_: SPANS.append((start, end))
    )
    try:
        cli.main()
    finally:
        Path("startup.txt").write_text(str(covered(SPANS)))
