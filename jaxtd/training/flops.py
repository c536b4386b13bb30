"""The arithmetic of a program, counted as the model defines it and not as a kernel carries it out."""

import math
from typing import Any

from jax.extend.core import jaxprs_in_params


def count(jaxpr: Any) -> int:
    """Floating-point operations in `jaxpr`'s convolutions and matrix products."""
    total = 0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name == "conv_general_dilated":
            kernel, out = equation.invars[1].aval, equation.outvars[0].aval
            each = kernel.size // kernel.shape[params["dimension_numbers"].rhs_spec[0]]
            total += 2 * out.size * each // math.prod(params["lhs_dilation"])
        elif name == "dot_general":
            summed = [equation.invars[0].aval.shape[axis] for axis in params["dimension_numbers"][0][0]]
            total += 2 * equation.outvars[0].aval.size * math.prod(summed)
        elif name == "cond":  # the last branch of a choice by platform is the plain one
            total += count(params["branches"][-1].jaxpr)
        else:
            total += params.get("length", 1) * sum(map(count, jaxprs_in_params(params)))
    return total
