"""Flux functions: families with one member per line, the paper's test fluxes, and users' own callables."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.typing import DTypeLike

from iclpde_errors import InputError

Flux = Callable[[Any], Any]


def wave_speed(flux: Flux, u: Array) -> Array:
    """f'(u)."""
    return jax.jvp(flux, (u,), (jnp.ones_like(u),))[1]


class FluxFamily(eqx.Module):
    """A flux whose parameters differ from line to line. The last axis of each one runs over the lines."""

    def __call__(self, u: Array) -> Array:
        raise NotImplementedError


class Cubic(FluxFamily):
    """a u^3 + b u^2 + c u."""

    a: Any
    b: Any
    c: Any

    def __call__(self, u: Any) -> Any:
        return ((self.a * u + self.b) * u + self.c) * u


class Wavy(FluxFamily):
    """A cubic plus terms that each put a bump and a step of some width into the wave speed.

    The terms are algebraic with a square root, so no member equals any of the `TEST_FLUXES`.
    """

    cubic: Cubic
    place: Array  # (terms, lines), as are the rest
    width: Array
    bump: Array
    step: Array

    def __call__(self, u: Array) -> Array:
        total = self.cubic(u)
        for place, width, bump, step in zip(self.place, self.width, self.bump, self.step, strict=True):
            s = (u - place) * (1 / width)
            total += width * (bump * s + step * (1 + s**2)) * jax.lax.rsqrt(1 + s**2)
        return total


def sin_cos(u: Array) -> Array:
    return jnp.sin(u) - jnp.cos(u)


def tanh(u: Array) -> Array:
    return jnp.tanh(u)


def buckley_leverett(u: Array) -> Array:
    return u**2 / (u**2 + (1 - u) ** 2)


TEST_FLUXES: dict[str, Flux] = {"sin-cos": sin_cos, "tanh": tanh, "buckley-leverett": buckley_leverett}


@dataclass(frozen=True)
class _Program:
    text: str
    jaxpr: Any = field(compare=False)


class TracedFlux(eqx.Module):
    """A user's callable as it is now, identified by what it computes and not by which object it is.

    So a new lambda with the same formula reuses compiled code, and an old function that reads a changed
    variable does not.
    """

    program: _Program = eqx.field(static=True)
    constants: list[Array]

    def __init__(self, flux: Flux, dtype: DTypeLike) -> None:
        if not callable(flux):
            raise InputError(f"The flux is {flux!r}, but a function is needed, such as lambda u: u**2 / 2.")
        try:
            with jax.disable_jit():  # opens up inner functions, whose constants would otherwise stay hidden
                traced = jax.make_jaxpr(lambda u: jnp.asarray(flux(u), dtype).reshape(()))(
                    jnp.zeros((), dtype)
                )
        except TypeError as error:
            raise InputError(
                "The flux must map each value of u to one number using arithmetic and jax.numpy. Write jnp.sin "
                f"for np.sin or math.sin, and jnp.where for `if`. JAX said: {str(error).splitlines()[0]}"
            ) from error
        self.program = _Program(str(traced.jaxpr), traced.jaxpr)
        self.constants = [jnp.asarray(constant) for constant in traced.consts]

    def __call__(self, u: Array) -> Array:
        scalar = jaxpr_as_fun(ClosedJaxpr(self.program.jaxpr, self.constants))
        return jnp.vectorize(lambda value: scalar(value)[0])(u)
