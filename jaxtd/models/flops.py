"""The arithmetic of a program, counted as the model defines it and not as a kernel carries it out."""

import math
from typing import cast

from jax.core import ShapedArray
from jax.extend.core import Jaxpr, Literal, Var, jaxprs_in_params


def count(jaxpr: Jaxpr) -> int:
    """Floating-point operations in `jaxpr`'s convolutions and matrix products."""
    total = 0
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        params = equation.params
        if name == "conv_general_dilated":
            kernel = _shape(equation.invars[1])
            out = _shape(equation.outvars[0])
            each = math.prod(kernel) // kernel[params["dimension_numbers"].rhs_spec[0]]
            total += 2 * math.prod(out) * each // math.prod(params["lhs_dilation"])
        elif name == "dot_general":
            summed = [_shape(equation.invars[0])[axis] for axis in params["dimension_numbers"][0][0]]
            total += 2 * math.prod(_shape(equation.outvars[0])) * math.prod(summed)
        elif name == "cond":  # the last branch of a choice by platform is the plain one
            total += count(params["branches"][-1].jaxpr)
        else:
            total += params.get("length", 1) * sum(map(count, jaxprs_in_params(params)))
    return total


def _shape(value: Var | Literal) -> tuple[int, ...]:
    return cast(ShapedArray, value.aval).shape
