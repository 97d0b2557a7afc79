"""Makes a failing case smaller, for as long as it fails in the same way."""

import time
from dataclasses import replace

import numpy as np

from .data import GENERAL
from .edits import free_sizes, resized
from .memory import Layout
from .program import Axis, Input, Output, Ref, Step, leaves, map_leaves, resolve
from .trial import values_if_valid


def _substituted(program, old, new):
    def change(leaf):
        return replace(leaf, of=new) if isinstance(leaf, Axis) and leaf.of == old else new if leaf == old else leaf

    return map_leaves(program, change)


def _with_fewer_steps(program, values):
    steps = program.of_kind(Step)
    if len(program.outputs) > 1:
        yield from (replace(program, outputs=(output,)) for output in program.outputs)
        yield from (replace(program, outputs=tuple(x for x in program.outputs if x != y)) for y in program.outputs)
    yield from (replace(program, outputs=(Output(Ref(number)),)) for number in list(steps)[:-1])
    for number, step in reversed(steps.items()):
        if values:
            data = values[Ref(number)].data
            for recipe in ("small", "special"):
                yield program.with_node(number, Input(data.dtype.name, data.shape, recipe, number))
        yield from (_substituted(program, Ref(number), x) for x in step.operands if isinstance(x, Ref))


def _with_own_sizes(program, values):
    """A node may be needed only for its shape."""
    used = {leaf.node for leaf in leaves(program) if isinstance(leaf, Ref)}

    def settle(leaf):
        return (
            resolve(leaf, lambda ref: values[ref].data) if isinstance(leaf, Axis) and leaf.of.node not in used else leaf
        )

    if values:
        yield map_leaves(program, settle)


def _with_smaller_sizes(program):
    for old in free_sizes(program):
        choices = {1, 2, old // 8, old // 2, old * 3 // 4, old * 7 // 8, old - 32, old - 8, old - 1}
        yield from (resized(program, old, new) for new in sorted(choices) if 0 < new < old)


def _plainer_layouts(layout):
    return [Layout(), *(replace(layout, **{name: plain}) for name, plain in vars(Layout()).items())]


def _plainer(program):
    for number, node in program.of_kind(Input).items():
        yield from (program.with_node(number, replace(node, layout=x)) for x in _plainer_layouts(node.layout))
        yield program.with_node(number, replace(node, fixed=False))
        if node.recipe in GENERAL:
            yield program.with_node(number, replace(node, recipe="small"))
    for k, output in enumerate(program.outputs):
        for into in [None, *(_plainer_layouts(output.into) if isinstance(output.into, Layout) else [])]:
            yield replace(
                program, outputs=(*program.outputs[:k], replace(output, into=into), *program.outputs[k + 1 :])
            )


def smaller_cases(case):
    """The valid cases that are one step smaller, the boldest first. A program and its twin stay as they are."""
    if case.twin:
        return [replace(case, twin=None), replace(case, program=case.twin, twin=None)]
    program = case.program
    values = values_if_valid(program)
    with np.errstate(all="ignore"):
        candidates = [
            *_with_fewer_steps(program, values),
            *_with_own_sizes(program, values),
            *_with_smaller_sizes(program),
            *_plainer(program),
        ]
    distinct = {str(candidate.pruned()): candidate.pruned() for candidate in candidates}
    return [replace(case, program=smaller) for text, smaller in distinct.items() if text != str(program)]


def shrink(case, failure, failure_of, candidates=smaller_cases, seconds=60):
    """The smallest case found, and its failure. `failure_of(case)` is None for one that passes or is invalid."""
    deadline, tried = time.monotonic() + seconds, set()
    position, queue = 0, candidates(case)
    while queue and time.monotonic() < deadline:
        # Going on from the last success spares retrying the bolder changes, which have just failed.
        order = [(position + k) % len(queue) for k in range(len(queue))]
        position = next((k for k in order if str(queue[k].program) not in tried), None)
        if position is None:
            break
        tried.add(str(queue[position].program))
        found = failure_of(queue[position])
        if found and found.kind == failure.kind:
            case, failure, queue = queue[position], found, candidates(queue[position])
    return case, failure
