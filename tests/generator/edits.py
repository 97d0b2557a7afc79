"""Small changes to a program, for its twin. An edit may well give an invalid program, which the caller then drops."""

from dataclasses import replace

from .data import draw_size
from .memory import Layout, draw_layout
from .ops.views import BOUNDARIES
from .program import Input, Output, Ref, Step, leaves, map_leaves
from .table import OPS

# No float gets narrower, since the program's literals must stay exact.
_OTHER_DTYPE = {
    "int8": "uint8", "uint8": "int16", "int16": "uint16", "uint16": "uint32", "int32": "int64", "uint32": "uint64",
    "int64": "int32", "uint64": "int64", "float16": "float32", "bfloat16": "float32", "float32": "float64",
    "complex64": "complex128", "float8_e4m3fn": "float16",
}  # fmt: skip


def free_sizes(program):
    shapes = [node.shape for node in program.of_kind(Input).values() if node.shape]
    return sorted({size for size in leaves(shapes) if isinstance(size, int)}, reverse=True)


def resized(program, old, new):
    """Every input size `old` becomes `new`, since sizes that are equal often have to be."""

    def change(leaf):
        return new if isinstance(leaf, int) and leaf == old else leaf

    inputs = {number: map_leaves(node, change) for number, node in program.of_kind(Input).items()}
    return replace(program, nodes=program.nodes | inputs)


def _resize(rng, program):
    old = rng.choice(free_sizes(program) or [0])
    return resized(program, old, rng.choice([old + 1, max(old - 1, 0), 2 * old, draw_size(rng, 2 * old + 2)]))


def _relay_input(rng, program):
    number, node = rng.choice(list(program.of_kind(Input).items()))
    layout = draw_layout(rng, len(node.shape or ()), may_broadcast=False)
    if rng.random() < 0.3:
        layout = replace(node.layout, offset=0 if node.layout.offset else 1)
    return program.with_node(number, replace(node, layout=layout)) if node.shape is not None else program


def _relay_outputs(rng, program):
    return map_leaves(program, lambda leaf: draw_layout(rng, 2, False) if isinstance(leaf, Layout) else leaf)


def _refill(rng, program):
    number, node = rng.choice(list(program.of_kind(Input).items()))
    return program.with_node(number, replace(node, seed=node.seed + 1))


def _change_leaf(rng, program):
    number, node = rng.choice(list(program.of_kind(Step).items()))
    countdown = iter(range(rng.randrange(len(leaves(node))), -len(leaves(node)), -1))

    def change(leaf):
        if next(countdown):
            return leaf
        if isinstance(leaf, Ref):
            return Ref(rng.choice([other for other in program.nodes if other < number]))
        if isinstance(leaf, int):
            return not leaf if isinstance(leaf, bool) else leaf + 1
        return -leaf if isinstance(leaf, float) else rng.choice(BOUNDARIES) if leaf in BOUNDARIES else leaf

    return program.with_node(number, map_leaves(node, change))


def _change_op(rng, program):
    number, node = rng.choice(list(program.of_kind(Step).items()))
    changed = replace(node, op=rng.choice(OPS[node.op].siblings))
    return program.with_node(number, replace(node, operands=node.operands[::-1]) if changed == node else changed)


def _change_dtype(rng, program):
    old = rng.choice(list(program.of_kind(Input).values())).dtype
    new = _OTHER_DTYPE.get(old, old)
    inputs = {n: replace(x, dtype=new) for n, x in program.of_kind(Input).items() if x.dtype == old and x.shape}
    return map_leaves(replace(program, nodes=program.nodes | inputs), lambda leaf: new if leaf == old else leaf)


def _change_outputs(rng, program):
    extra = Output(Ref(rng.choice(list(program.of_kind(Step)))))
    outputs = program.outputs
    return replace(program, outputs=rng.choice([(*outputs, extra), outputs[1:] or outputs, outputs[::-1]]))


# The same function must serve for these, so they try its guards.
OF_ARGUMENTS = [_resize, _resize, _resize, _relay_input, _relay_input, _relay_outputs, _refill]
# These make another function, which must not be taken for the first in the cache.
OF_DETAILS = [_change_leaf, _change_leaf, _change_leaf, _change_op, _change_dtype, _change_outputs, _relay_input]
