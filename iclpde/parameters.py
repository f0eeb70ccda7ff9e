"""A claim's parameters: the arguments of its function that default to a number, a truth value or a word."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any

import msgspec

from iclpde.claim import Claim
from iclpde_errors import InputError

type Value = bool | int | float | str
type Values = Mapping[str, Value]

# Annotations that state a parameter's range.
Count = Annotated[int, msgspec.Meta(ge=1, le=4096)]
Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e100)]
Dimension = Annotated[int, msgspec.Meta(ge=1, le=3)]
MOST_RUNS = 1000


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    arguments = list(inspect.signature(function).parameters.values())[2:]  # after the seed and the size
    return {each.name: each for each in arguments if isinstance(each.default, bool | int | float | str)}


def parse_settings(texts: Iterable[str]) -> dict[str, list[str]]:
    """["K=4,8", "noise=0.1"] -> {"K": ["4", "8"], "noise": ["0.1"]}."""
    settings: dict[str, list[str]] = {}
    for text in texts:
        name, _, values = text.partition("=")
        if not values:
            raise InputError(f"--set {text} has no value. Write NAME=VALUE, or NAME=VALUE,VALUE for a sweep.")
        settings.setdefault(name.strip(), []).extend(value.strip() for value in values.split(","))
    return settings


def variants(claims: Sequence[Claim], settings: Mapping[str, Any]) -> dict[str, list[Values]]:
    """For each claim's id, every combination of the values set for its parameters. A list of values is a sweep."""
    known = {claim.id: parameters_of(claim.measure) for claim in claims}
    names = sorted({name for own in known.values() for name in own})
    if unknown := [name for name in settings if name not in names]:
        choice = f"Theirs are {', '.join(names)}." if names else "They have no parameters."
        raise InputError(f"None of the chosen claims has a parameter {unknown[0]!r}. {choice}")
    found = {}
    for id, own in known.items():
        axes = {name: _checked(id, own[name], given) for name, given in settings.items() if name in own}
        combinations = list(itertools.islice(itertools.product(*axes.values()), MOST_RUNS + 1))
        if len(combinations) > MOST_RUNS:
            raise InputError(f"The sweep of {id} has over {MOST_RUNS} combinations. Give fewer values.")
        found[id] = [dict(zip(axes, values, strict=True)) for values in combinations]
    return found  # type: ignore[return-value]


def _checked(id: str, parameter: inspect.Parameter, given: Any) -> list[Value]:
    import numpy as np

    annotated = parameter.annotation is not parameter.empty and not isinstance(parameter.annotation, str)
    kind = parameter.annotation if annotated else type(parameter.default)
    values = [np.asarray(value).item() for value in np.ravel(np.array(given, object))]
    if not values:
        raise InputError(f"The parameter {parameter.name} has an empty list of values.")
    return list(dict.fromkeys(_converted(id, parameter.name, value, kind) for value in values))


def _converted(id: str, name: str, value: Any, kind: Any) -> Value:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{id} cannot take {name} = {value}: {error}.") from None
