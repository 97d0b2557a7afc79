"""Associative functions for reductions, scans and scatters. Most do not commute."""

from typing import NamedTuple

import numpy as np
from checks import DTYPES, INTEGERS, is_exact

import weft

from ..rules import exact, sums
from ..values import Value, epsilon, magnitude, quantum, require
from .dtypes import BITS, COMPUTED, ORDERED


def _affine(a, b):
    return a[0] * b[0], a[1] * b[0] + b[1]


def _matrices(a, b):
    return tuple(a[i] * b[j] + a[i + 1] * b[j + 2] for i in (0, 2) for j in (0, 1))


def _first_highest(a, b):
    later = b[0] > a[0]
    return weft.where(later, b[0], a[0]), weft.where(later, b[1], a[1])


class Combiner(NamedTuple):
    """`members` has the dtypes that each member of the state may have; None is the first one's."""

    function: object
    members: list
    recipe: str | None = None


COMBINERS = {
    "add": Combiner(weft.add, [COMPUTED]),
    "multiply": Combiner(weft.multiply, [INTEGERS], "factors"),
    "maximum": Combiner(weft.maximum, [ORDERED]),
    "minimum": Combiner(weft.minimum, [ORDERED]),
    "xor": Combiner(weft.bitwise_xor, [BITS]),
    "or": Combiner(weft.bitwise_or, [BITS]),
    "and": Combiner(weft.bitwise_and, [BITS]),
    "first": Combiner(lambda a, b: a, [DTYPES]),
    "last": Combiner(lambda a, b: b, [DTYPES]),
    "last_nonzero": Combiner(lambda a, b: weft.where(b != 0, b, a), [COMPUTED]),
    "affine": Combiner(_affine, [INTEGERS, None], "factors"),
    "float_affine": Combiner(_affine, [[np.float32, np.float64], None], "signs"),
    "matrices": Combiner(_matrices, [INTEGERS, None, None, None], "any"),
    "first_highest": Combiner(_first_highest, [INTEGERS, DTYPES]),
    "mixed": Combiner(lambda a, b: (weft.maximum(a[0], b[0]), a[1] + b[1], b[2]), [ORDERED, INTEGERS, DTYPES]),
}


def state_of(members):
    return members[0] if len(members) == 1 else tuple(members)


def combining(function):
    """Turns `function(state, combine, **options)` into an op of the members, with the combiner's name as an option."""
    return lambda *members, combine, **options: function(state_of(members), COMBINERS[combine].function, **options)


def draw_combiner(d, tuples=True):
    names = [name for name, combiner in COMBINERS.items() if tuples or len(combiner.members) == 1]
    return "add" if d.chance(0.25) else d.choice(names)


def draw_state(d, ranks):
    """A combiner's name, and a tensor for each member."""
    name = draw_combiner(d)
    _, (first, *rest), recipe = COMBINERS[name]
    x = d.tensor(first, ranks, exact=name != "add", recipe=recipe)
    if recipe and d.chance(0.7):
        x = d.shaped(x.dtype, x.dims, recipe)
    return name, [x, *(d.shaped(x.dtype if dtypes is None else d.dtype(dtypes), x.dims) for dtypes in rest)]


def draw_initial(d, members):
    """No number is negative, so that the same call on magnitudes gives a sum's magnitude."""
    return state_of([d.chance(0.5) if x.dtype.kind == "b" else d.randint(0, 1 + is_exact(x.dtype)) for x in members])


def combined(call):
    """The rule for an op with a `combine` option."""
    name = call.options["combine"]
    if name == "add":
        return sums(call)
    if name == "float_affine":
        gates, terms = (x.data for x in call.operands)
        require(call.exact and np.isin(gates, (-1, 0, 1)).all() and np.isfinite(terms).all(), "a rounded recurrence")
        require(magnitude(terms).sum() + 1 < quantum(terms) / epsilon(call.dtype), "a rounded recurrence")
        return [Value(result, None, not is_exact(result.dtype)) for result in call.results]
    members = COMBINERS[name or "last"].members
    for x, dtypes in zip(call.operands, members, strict=False):
        require(x.data.dtype in (dtypes or [call.operands[0].data.dtype]), "a combiner that is not associative")
    return exact(call)
