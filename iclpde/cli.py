"""The `iclpde` command. A command's module is imported only when it is called."""

import gc
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter, UnknownCommandError

from iclpde.allocator import keep_freed_memory
from iclpde.compile_cache import use_compile_cache
from iclpde_errors import InputError

COMMANDS = {
    "claims": "List the claims.",
    "verify": "Check claims and write a report.",
    "redraw": "Draw a report's plots again, in your style and at your width.",
    "rates": "Draw rate plots and proved bounds for your own elliptic family.",
    "invert": "Recover coefficients and a hidden source from your pairs (f, u).",
    "learn": "Train a solver for a family of problems on pairs (f, u).",
    "predict": "Predict u for new sources from a few pairs, with a trained solver.",
    "simulate": "Solve a conservation law and write the record.",
    "forecast": "Continue a record of a conservation law, forwards or backwards.",
    "train": "Train or resume a network.",
    "evaluate": "Score a prediction method on the named protocols.",
    "examples": "Copy the example inputs into a folder.",
}
BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141  # exit codes


def build_app(called: str = "") -> App:
    """The command that is `called` takes its help from its docstring, and the others from COMMANDS."""
    app = App(
        name="iclpde",
        help="Proofs, checked claims and working methods for in-context learning of PDE solvers.",
        help_format="plaintext",  # formulas hold * and [ ]
        default_parameter=Parameter(negative_iterable=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        text = None if name == called else summary
        app.command(f"iclpde.commands.{name}:{name}", name=name, help=text, sort_key=position)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line and give its exit code: what the command returns, or 2 for bad input."""
    called = arguments[0] if arguments else ""
    try:
        return build_app(called)(list(arguments), print_error=False, exit_on_error=False) or 0
    except UnknownCommandError:
        message = f"{called!r} is no command. Choose from {', '.join(COMMANDS)}."
    except CycloptsError as error:
        command = f" {called}" if called in COMMANDS else ""
        message = f"{error} See `iclpde{command} --help`."
    except BrokenPipeError:  # as in `iclpde claims | head`
        return CLOSED_PIPE
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except InputError as error:
        message = str(error)
    except KeyboardInterrupt:
        print("iclpde: interrupted", file=sys.stderr)
        return INTERRUPTED
    print(f"iclpde: error: {' '.join(message.splitlines())}", file=sys.stderr)
    return BAD_INPUT


def main() -> None:
    gc.set_threshold(50_000)  # imports and tracing make many objects and little garbage
    arguments = sys.argv[1:]
    if arguments and "--help" not in arguments:
        use_compile_cache()
    if arguments[:1] in (["train"], ["verify"], ["evaluate"]):
        keep_freed_memory()
    code = run(arguments)
    gc.freeze()  # spares the interpreter a last search for garbage, which takes a fifth of a second
    sys.exit(code)
