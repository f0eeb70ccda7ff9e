"""Formulas that users type, such as "u*(1-u)" or "exp(-x^2)".

The text is parsed to a syntax tree, and only whitelisted nodes are turned into array operations. It is
never executed.
"""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from itertools import pairwise, product
from typing import Any, ClassVar

import numpy as np

from iclpde_errors import InputError

BATCH = 2**16  # points whose temporaries stay in cache
MAX_LENGTH, MAX_DEPTH = 10_000, 200

CONSTANTS = {"pi": math.pi, "e": math.e}
# Name in a formula: name in NumPy and jax.numpy, number of arguments.
_ELEMENTARY = "sin cos tan asin acos atan sinh cosh tanh exp log log10 sqrt abs sign floor ceil"
FUNCTIONS = (
    {name: (name, 1) for name in _ELEMENTARY.split()}
    | {"arcsin": ("asin", 1), "arccos": ("acos", 1), "arctan": ("atan", 1), "ln": ("log", 1)}
    | {name: (name, 2) for name in ("atan2", "hypot", "mod")}
    | {"min": ("minimum", 2), "max": ("maximum", 2), "where": ("where", 3)}
)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_COMPARISONS = {ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal"}
# Replacing ^ before parsing gives it the precedence of a power. The rest is what a paper pastes as.
_SPELLING = {"^": "**", "\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*", "·": "*", "π": "pi"}

Operation = str | Callable[..., Any]  # a name in NumPy and jax.numpy, or an operator
Term = float | str | tuple[Operation, Sequence["Term"]]  # a constant, a variable, or an operation on terms


@dataclass(frozen=True)
class Formula:
    """A function of `variables` on NumPy or JAX arrays. Equal texts are equal, so JAX compiles each once."""

    text: str
    variables: tuple[str, ...]
    thread_safe: ClassVar[bool] = True

    def __post_init__(self) -> None:
        _compile(self)

    @property
    def may_jump(self) -> bool:
        """If not, it is continuous wherever it is finite."""
        return re.search("[<>]|and|or|sign|floor|ceil|mod|where|atan2", self.text.lower()) is not None

    def __call__(self, *values: Any) -> Any:
        """The values at every point: the result has the broadcast shape and precision of the arguments."""
        spaces = (value.__array_namespace__() for value in values if hasattr(value, "__array_namespace__"))
        xp = next((space for space in spaces if space is not np), np)
        arrays = [xp.asarray(value) for value in values]
        dtype = xp.result_type(*arrays, 1.0)
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        if xp is np and math.prod(shape) > BATCH:
            result, flat = np.empty(shape, dtype), [np.broadcast_to(a, shape).reshape(-1) for a in arrays]
            for start in range(0, result.size, BATCH):
                result.reshape(-1)[start : start + BATCH] = self(*(a[start : start + BATCH] for a in flat))
            return result
        with np.errstate(all="ignore"):  # the branch that where() drops may be undefined
            result = self.interpret(partial(_evaluate, xp), *(xp.asarray(a, dtype=dtype) for a in arrays))
        return xp.broadcast_to(xp.asarray(result), shape).astype(dtype)

    def bounds(self, *intervals: tuple[Any, Any]) -> tuple[Any, Any]:
        """Below and above every value, where each variable lies in its (low, high). They may be loose."""
        with np.errstate(all="ignore"):
            return _ends(self.interpret(_on_intervals, *intervals))

    def interpret(self, apply: Callable[..., Any], *values: Any) -> Any:
        """The result in any arithmetic, such as that of intervals: `apply(operation, *operands)` takes each step."""
        return _value(_compile(self), apply, dict(zip(self.variables, values, strict=True)))


def parse_formula(text: str, variables: Sequence[str]) -> Formula:
    """Raises InputError unless `text` is arithmetic in the variables, numbers, CONSTANTS and FUNCTIONS."""
    return Formula(" ".join(str(text).split()), tuple(variables))


@lru_cache(maxsize=4096)
def _compile(formula: Formula) -> Term:
    text = formula.text
    if len(text) > MAX_LENGTH:
        raise InputError(f"A formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    try:
        # U may stand for u throughout. Beside u, as in U*u, it means something else.
        in_capitals = not set(re.findall(r"\w+", text)) & set(formula.variables)
        names = {name: name for name in formula.variables} | CONSTANTS | {"Pi": math.pi, "PI": math.pi}
        names |= {name.upper(): name for name in formula.variables if in_capitals}
        return _term(_syntax_tree(text), names, depth=0)
    except InputError as error:
        shown = text if len(text) <= 200 else text[:200] + "..."
        raise InputError(f"Cannot use the formula {shown!r}: {error}") from None


def _syntax_tree(text: str) -> ast.expr:
    if "#" in text:  # Python would drop the rest as a comment
        raise InputError("'#' has no meaning in a formula.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.translate(str.maketrans(_SPELLING)), mode="eval").body
    except SyntaxError, RecursionError, MemoryError:
        raise InputError(
            "it is not a complete expression. Check the brackets, write each product with * (2*x, not 2x) "
            "and each power with ^, and give only the right-hand side."
        ) from None


def _term(node: ast.expr, names: dict[str, Any], depth: int) -> Term:
    if depth > MAX_DEPTH:
        raise InputError(f"it nests over {MAX_DEPTH} operations. Group a long sum with brackets.")

    def terms(*nodes: ast.expr) -> list[Term]:
        return [_term(child, names, depth + 1) for child in nodes]

    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return _finite(number if abs(number) < 1e308 else math.inf)
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.Name(id=name):
            known = ", ".join(filter(str.islower, names))
            raise InputError(f"the name {name!r} is unknown. It may use {known}.")
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return _apply(_OPERATORS[type(sign)], terms(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _apply(_OPERATORS[type(op)], terms(left, right))
        case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(o) in _COMPARISONS for o in ops):
            # 1 where the whole chain, such as 0 < x < 1, is true, and 0 elsewhere
            comparisons = [_COMPARISONS[type(op)] for op in ops]
            links = map(_apply, comparisons, pairwise(terms(left, *rest)), strict=True)
            return _apply("where", [reduce(lambda *pair: _apply("logical_and", pair), links), 1.0, 0.0])
        case ast.BoolOp(op=op, values=conditions):
            joined = "logical_and" if isinstance(op, ast.And) else "logical_or"
            return _apply("where", [reduce(lambda *pair: _apply(joined, pair), terms(*conditions)), 1.0, 0.0])
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            return _call(name, terms(*arguments))
        case ast.Tuple():
            raise InputError("a comma only separates a function's arguments. Write decimals with a point.")
    raise InputError(
        "it may hold only numbers, names, + - * / ^, the comparisons < <= > >= joined by `and` or `or`, and calls "
        "such as sin(...)."
    )


def _call(name: str, arguments: list[Term]) -> Term:
    # A spreadsheet's LOG has base 10, and its ATAN2 takes x first.
    if name.lower() not in FUNCTIONS or name in ("LOG", "ATAN2"):
        raise InputError(
            f"{name!r} is no function. Write a product as {name}*(...), or use one of {', '.join(FUNCTIONS)}."
        )
    function, count = FUNCTIONS[name.lower()]
    if len(arguments) != count:
        raise InputError(f"{name} takes {count} argument{'s' * (count > 1)}, but got {len(arguments)}.")
    return _apply(function, arguments)


def _apply(operation: Operation, operands: Sequence[Term]) -> Term:
    """Constants are folded to Python floats, which never widen a float32 array."""
    if all(isinstance(operand, float) for operand in operands):
        with np.errstate(all="ignore"):
            return _finite(_evaluate(np, operation, *np.array(operands)))
    if operation is operator.pow and operands[1] in range(-64, 65):
        exponent = int(operands[1])  # type: ignore[arg-type]
        return (lambda base: base**exponent), operands[:1]  # products: quick, and smooth through 0
    return operation, operands


def _finite(number: Any) -> float:
    if not math.isfinite(number):
        raise InputError("a constant in it is infinite or undefined, like 1/0 or sqrt(-1).")
    return float(number)


def _evaluate(xp: Any, operation: Operation, *values: Any) -> Any:
    return (getattr(xp, operation) if isinstance(operation, str) else operation)(*values)


def _value(term: Term, apply: Callable[..., Any], variables: dict[str, Any]) -> Any:
    if not isinstance(term, tuple):
        return variables[term] if isinstance(term, str) else term
    return apply(term[0], *[_value(operand, apply, variables) for operand in term[1]])


def _on_intervals(operation: Any, *operands: Any) -> tuple[Any, Any]:
    """The least and greatest value of an operation, whose operands are constants or intervals (low, high).

    Each operation is monotone in each operand, except at 0 or at multiples of a period. So its extremes lie there.
    """
    points = [[*one, np.clip(0.0, *one)] if isinstance(one, tuple) else [one] for one in operands]
    if operation in ("sin", "cos", "tan", "mod"):
        low, high = _ends(operands[0])
        period = np.abs(_ends(operands[1])[0]) if operation == "mod" else np.pi / 2
        multiples = (period * (np.ceil(low / period) + k) for k in (-1e-9, 1e-9, 1, 2, 3))
        points[0] += [np.clip(multiple, low, high) for multiple in multiples]
    function = getattr(np, operation) if isinstance(operation, str) else operation
    values = [1.0 * function(*point) for point in product(*points)]
    return reduce(np.fmin, values), reduce(np.fmax, values)


def _ends(value: Any) -> tuple[Any, Any]:
    return value if isinstance(value, tuple) else (value, value)
