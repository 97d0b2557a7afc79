"""The ops that programs are made of. The modules of `ops` fill the table, one for each family."""

from dataclasses import dataclass, replace

import numpy as np

import weft

from .rules import Call
from .values import Value

OPS = {}
# For each family, the functions that add steps to a `Draft`.
DRAWS = {}


def flat(results):
    return [leaf for item in results for leaf in flat(item)] if isinstance(results, tuple | list) else [results]


@dataclass
class Op:
    """`call` gives a list of results inside `jit`. `alone` is the same as one eager op, on its first argument's device.

    `counts` says that the results' sizes depend on data. `siblings` take the same arguments.
    """

    family: str
    rule: object
    call: object
    alone: weft.Function
    counts: bool
    siblings: list


def _family(function):
    return function.__module__.rpartition(".")[2]


def idiom(draw):
    """Registers a function that adds steps of other ops."""
    DRAWS.setdefault(_family(draw), []).append(draw)
    return draw


def op(names, rule, run=None, counts=False):
    """Registers ops, which are Weft's functions of those names unless `run` is given.

    It decorates `draw(draft, name)`, which adds a step of that op.
    """

    def register(draw):
        for name in names.split():

            def call(*operands, _name=name, **options):
                return flat((run or getattr(weft, _name))(*operands, **options))

            def alone(_anchor, *operands, _call=call, **options):
                return _call(*operands, **options)

            OPS[name] = Op(_family(draw), rule, call, weft.jit(alone), counts, names.split())
            DRAWS.setdefault(_family(draw), []).append(lambda draft, name=name: draw(draft, name))
        return draw

    return register


def apply(name, *operands, **options):
    """The `Value`s of one op's results, from those of its operands, which may also be numbers."""
    entry = OPS[name]
    operands = [x if isinstance(x, Value) else Value(x) for x in operands]
    plain = {key: option for key, option in options.items() if key not in ("dtype", "tf32")}

    def rerun(*arrays):
        return entry.alone.interpret(None, *map(np.asarray, arrays), **plain)

    results = entry.alone.interpret(None, *(x.data for x in operands), **options)
    values = entry.rule(Call(operands, options, results, rerun))
    return [replace(value, counted=True) for value in values] if entry.counts else values
