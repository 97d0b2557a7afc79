"""The three ways to run a program: step by step in the interpreter, step by step on a device, and as one function."""

from dataclasses import replace

import numpy as np

import weft

from . import ops as ops
from .data import fill
from .memory import Layout, Placed, poison
from .program import Axis, Input, Ref, leaves, map_leaves, refs_in, resolve
from .table import OPS, apply
from .values import Value, require


def evaluate_node(node, values):
    """The `Value`s of a node's results, given those of the nodes before it."""
    for leaf in leaves(node):
        require(not isinstance(leaf, Ref) or leaf in values, "no such result")
        require(not isinstance(leaf, Axis) or leaf.axis < np.ndim(values[leaf.of].data), "no such axis")
    resolved = resolve(node, lambda ref: values[ref].data)
    if isinstance(node, Input):
        return [Value(fill(resolved))]
    steering = [values[leaf] for leaf in leaves(node.options) if isinstance(leaf, Ref)]
    require(all(value.exact for value in steering), "an inexact option")
    operands = [values[x] if isinstance(x, Ref) else y for x, y in zip(node.operands, resolved.operands, strict=True)]
    counted = any(values[ref].counted for ref in refs_in(node))
    loose = any(value.loose_zeros for value in steering)
    return [
        replace(value, counted=value.counted or counted, loose_zeros=value.loose_zeros or loose)
        for value in apply(node.op, *operands, **resolved.options)
    ]


def by_ref(number, results):
    return {Ref(number, part): result for part, result in enumerate(results)}


def evaluate(program):
    """The `Value` of every `Ref`."""
    values = {}
    for number, node in program.nodes.items():
        values |= by_ref(number, evaluate_node(node, values))
    for output in program.outputs:
        require(output.value in values, "no such result")
        if isinstance(output.into, Ref):
            old, new = values[output.into].data, values[output.value].data
            require((old.dtype, old.shape) == (new.dtype, new.shape), "a value does not fit its input")
            require(0 not in program.nodes[output.into.node].layout.steps, "a broadcast input is written")
    return values


def _run_steps(program, inputs, run):
    arrays, inputs = {}, iter(inputs)
    for number, node in program.nodes.items():
        if isinstance(node, Input):
            arrays[Ref(number)] = next(inputs)
        else:
            step = resolve(node, arrays.get)
            arrays |= by_ref(number, run(OPS[step.op], *step.operands, **step.options))
    return arrays


def run_unfused(program, values, device):
    """The array of every `Ref`, from one eager call for each step."""
    anchor = weft.asarray(np.zeros(()), device=device)
    inputs = [values[Ref(number)].data for number in program.of_kind(Input)]
    inputs = map_leaves(inputs, lambda x: weft.asarray(x, device=device) if isinstance(x, np.ndarray) else x)
    arrays = _run_steps(program, inputs, lambda op, *operands, **options: op.alone(anchor, *operands, **options))
    weft.synchronize()
    return arrays


def jit(program):
    """A function of the inputs and then the arrays for outputs, which serves for any sizes, data and layouts."""

    def generated(*arguments):
        for node, argument in zip(program.of_kind(Input).values(), arguments, strict=False):
            for size in getattr(argument, "shape", [argument]) if node.fixed else ():
                int(size)
        arrays = _run_steps(program, arguments, lambda op, *operands, **options: op.call(*operands, **options))
        # A view of an input would see the writes below.
        results = [arrays[output.value].copy() for output in program.outputs]
        targets, returned = iter(arguments[len(program.of_kind(Input)) :]), []
        for output, result in zip(program.outputs, results, strict=True):
            if output.into is None:
                returned.append(result)
            else:
                (arrays[output.into] if isinstance(output.into, Ref) else next(targets))[...] = result
        return returned

    return weft.jit(generated)


def parameters(program, values):
    """For each argument of `jit(program)`: its array or number, its layout, and the `Ref` that it ends up holding."""
    overwritten = {output.into: output.value for output in program.outputs}
    inputs = [
        (values[Ref(number)].data, node.layout, overwritten.get(Ref(number)))
        for number, node in program.of_kind(Input).items()
    ]
    stored = [output for output in program.outputs if isinstance(output.into, Layout)]
    return inputs + [(poison(values[output.value].data), output.into, output.value) for output in stored]


def place(program, values, device):
    """The arguments for `jit(program)`, and the memory of each that is an array, with the `Ref` written there."""
    arguments, memory = [], []
    for data, layout, ref in parameters(program, values):
        if isinstance(data, np.ndarray):
            memory.append((Placed(data, layout, device, written=ref is not None), ref))
        arguments.append(memory[-1][0].argument if isinstance(data, np.ndarray) else data)
    return arguments, memory
