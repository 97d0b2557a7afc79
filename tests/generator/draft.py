"""Draws a program. Each step is interpreted as it is added, so the next can choose operands by what they hold."""

import math
import random

import numpy as np
from checks import DTYPES, is_exact

import weft

from .data import GENERAL, draw_shape, draw_size, extremes
from .memory import Layout, draw_layout
from .program import Axis, Input, Output, Program, Ref, Step, leaves, map_leaves, refs_in, resolve
from .running import by_ref, evaluate_node, jit, parameters
from .table import DRAWS
from .values import Undefined, require

# The share of programs with about that many elements in a tensor.
ELEMENTS = {12: 10, 100: 25, 600: 28, 3000: 20, 10_000: 10, 40_000: 5, 140_000: 1.5, 300_000: 0.5, 10**6: 0.05}
FAMILIES = {"maps": 28, "views": 22, "indexing": 10, "writes": 8, "folds": 14, "ordering": 4, "products": 4,
            "sparse": 2, "idioms": 8}  # fmt: skip
COMMON = {"float32": 6, "int32": 3, "float16": 2, "bfloat16": 2, "float64": 2, "int64": 2}


class Term:
    """A result in a draft, as the functions that draw steps see it."""

    def __init__(self, ref, value):
        self.ref, self.value, array = ref, value, np.asarray(value.data)
        self.dtype, self.shape, self.ndim, self.size = array.dtype, array.shape, array.ndim, array.size
        self.dims = tuple(Axis(ref, axis) for axis in range(self.ndim))


def _plain(tree):
    return map_leaves(tree, lambda leaf: leaf.ref if isinstance(leaf, Term) else leaf)


class Refused(Exception):
    """Weft refused the last step, though it is valid."""


class Draft(random.Random):
    """A growing program, and the source of the choices that it is made by."""

    def __init__(self, seed, elements):
        super().__init__(seed)
        self.elements = min(max(self.weighted(ELEMENTS), elements[0]), elements[-1])
        self.nodes, self.values = {}, {}
        # How often an input's sizes are compiled in, and how often a step goes back to an earlier result.
        self._fixing, self._branching = self.choice([0, 0, 0, 0, 0.3, 1]), self.choice([0.1, 0.3, 0.7])
        # The tensors that later steps may use, and the inputs that should be written over.
        self.pool, self.overwrites = [], {}

    def chance(self, share):
        return self.random() < share

    def weighted(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]

    def some(self, **options):
        """Each of these options, half of the time."""
        return {name: option for name, option in options.items() if self.chance(0.5)}

    def dtype(self, dtypes=DTYPES):
        return np.dtype(self.weighted({dtype: COMMON.get(np.dtype(dtype).name, 1) for dtype in dtypes}))

    def axis(self, x):
        return self.choice([-1, self.randrange(-x.ndim, x.ndim)])

    def size(self, limit):
        return draw_size(self, max(limit, 1), large=self.chance(0.6))

    def room(self, *sizes):
        """How many times a tensor of these sizes fits in the program's usual number of elements."""
        return max(self.elements // math.prod(max(size, 1) for size in self.concrete(sizes)), 2)

    def concrete(self, tree):
        return resolve(_plain(tree), lambda ref: self.values[ref].data)

    def _add(self, node):
        number = len(self.nodes)
        self.nodes[number] = node
        try:
            results = by_ref(number, evaluate_node(node, self.values))
        except weft.Error as error:
            raise Refused from error
        self.values |= results
        return [Term(ref, value) for ref, value in results.items()]

    def input(self, dtype, shape, recipe=None, *bounds, seed=None):
        """A new argument. One with a general recipe joins the pool."""
        recipe = recipe or self.weighted({"small": 5, "dyadic": 3, "special": 2, "any": 1.5})
        layout = Layout() if shape is None else draw_layout(self, len(shape), recipe in (*GENERAL, "below", "halves"))
        shape, seed = None if shape is None else tuple(shape), self.getrandbits(30) if seed is None else seed
        (term,) = self._add(Input(np.dtype(dtype).name, shape, recipe, seed, bounds, layout, self.chance(self._fixing)))
        if recipe in GENERAL and shape is not None:
            self.pool.append(term)
        return term

    def steps(self, name, *operands, **options):
        """Adds a step, and returns its results."""
        terms = self._add(Step(name, _plain(operands), _plain(options)))
        require(not any(term.value.is_vague() for term in terms), "too little is known of the result")
        require(all(term.size <= 16 * self.elements + 70_000 for term in terms), "too large")
        if any(self.values[ref].counted for ref in refs_in(self.nodes[terms[0].ref.node])):
            self._require_traceable(terms[0].ref)
        self.pool += terms
        return terms

    def step(self, name, *operands, **options):
        return self.steps(name, *operands, **options)[-1]

    def _require_traceable(self, ref):
        """A count is equal only to itself, which a step on its own cannot know."""
        program = Program(self.nodes, (Output(ref),)).pruned()
        try:
            jit(program).mlir(*(data for data, _, _ in parameters(program, self.values)))
        except weft.Error as error:
            raise Undefined(str(error)) from error

    def term(self, ref):
        return Term(ref, self.values[ref])

    def _converted(self, x, dtype):
        if x.dtype == dtype:
            return x
        return self.step("astype", x, dtype=np.dtype(dtype).name) if x.value.exact or not is_exact(dtype) else None

    def tensor(self, dtypes=DTYPES, ranks=range(9), *, exact=False, filled=False, recipe=None):
        """An earlier result if one fits or can be converted, and most likely the latest. Otherwise a new input."""
        ranks = [ranks] if isinstance(ranks, int) else ranks
        fitting = [x for x in self.pool if (x.value.exact or not exact) and (x.size or not filled)]
        if fitting and self.chance(0.95):
            x = self.choice(fitting[-8:]) if self.chance(self._branching) else fitting[-1]
            while x.ndim < min(ranks):
                x = self.step("expand_dims", x, axis=self.randint(0, x.ndim))
                x = self.step("broadcast_to", x, shape=[3 if self.concrete(dim) == 1 else dim for dim in x.dims])
            if x.ndim > max(ranks) and x.size:
                x = self.step("reshape", x, shape=(*x.dims[: max(ranks) - 1], -1))
            dtype = x.dtype if x.dtype in dtypes else self.dtype(dtypes)
            if x.ndim in ranks and (x := self._converted(x, dtype)):
                return x
        rank = self.weighted({rank: [1, 10, 14, 6, 2, 0.4, 0.2, 0.1, 0.1][rank] for rank in ranks})
        shape = [max(size, int(filled)) for size in draw_shape(self, rank, self.elements)]
        return self.input(self.dtype(dtypes), shape, recipe)

    def shaped(self, dtype, dims, recipe=None):
        """A tensor of these sizes, which may be an earlier result, or be computed from a new input."""
        shape = self.concrete(dims)
        counted = any(self.values[ref].counted for ref in refs_in(dims))
        fitting = [x for x in self.pool if x.shape == shape and x.value.counted == counted]
        reusing = fitting and (counted or (self.chance(0.5) and not recipe))
        if reusing and (x := self._converted(self.choice(fitting), dtype)):
            return x
        x = self.input(dtype, dims, recipe)
        if not x.ndim or self.chance(0.85):
            return x
        along, shift = {"axis": self.axis(x)}, [self.randint(-1, 1) for _ in dims]
        prologues = [("flip", along), ("roll", along | {"shift": 3}), ("window", {"offsets": shift, "sizes": x.dims})]
        name, options = self.choice(prologues)
        return self.step(name, x, **options)

    def beside(self, x, dtype=None, recipe=None):
        """A tensor that broadcasts to `x`."""
        dims, dtype = x.dims, x.dtype if dtype is None else dtype
        smaller = [
            y
            for y in self.pool
            if y.ndim <= x.ndim and y.shape != x.shape and (y.value.counted <= x.value.counted or not y.ndim)
            if all(own in (1, size) for own, size in zip(y.shape[::-1], x.shape[::-1], strict=False))
        ]
        if smaller and not recipe and self.chance(0.5) and (y := self._converted(self.choice(smaller), dtype)):
            return y
        if self.chance(0.3) and not x.value.counted:
            dims = [dim if self.chance(0.6) else 1 for dim in dims][self.randint(0, x.ndim) * self.chance(0.5) :]
        return self.shaped(dtype, dims, recipe)

    def number(self, dtype, special=True):
        """A literal or a run-time scalar that the dtype holds exactly."""
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return self.chance(0.5)
        if self.chance(0.25):
            kind = "int64" if is_exact(dtype) else "complex128" if dtype.kind == "c" else "float64"
            return self.input(kind, None, *(("below", 5) if dtype.kind == "u" else ("small",)))
        if special and self.chance(0.25) and dtype.itemsize + is_exact(dtype) > 1:
            return self.choice(extremes(dtype))
        if is_exact(dtype):
            return self.choice([0, 1, 2, 3, 7, 8, *([-1, -2] if dtype.kind == "i" else [])])
        return self.choice([0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 3.0, -1.5, 4.0, -0.5])

    def index_dtype(self, end, signed=False):
        if self.chance(0.75):
            return np.dtype(self.choice([np.int32, np.int64]))
        kinds = [np.dtype(f"{kind}{size}") for kind in ("i" if signed else "iu") for size in (1, 2, 4, 8)]
        return self.choice([kind for kind in kinds if np.iinfo(kind).max >= 2 * self.concrete(end) + 8])

    def _earlier(self, recipe, end):
        """The inputs with this recipe and bound. Ops that share indices or offsets can share a kernel."""
        return [
            self.term(Ref(number))
            for number, node in self.nodes.items()
            if isinstance(node, Input) and node.shape is not None
            if (node.recipe, self.concrete(node.bounds)) == (recipe, self.concrete((end,)))
        ]

    def indices(self, dims, end, recipe="below"):
        earlier = [x for x in self._earlier(recipe, end) if x.shape == self.concrete(dims)]
        if earlier and self.chance(0.5):
            return self.choice(earlier)
        return self.input(self.index_dtype(end, recipe == "either_end"), dims, recipe, end)

    def offsets(self, end, limit=None):
        """Cuts an axis into segments."""
        if not limit and (earlier := self._earlier("offsets", end)) and self.chance(0.8):
            return self.choice(earlier)
        segments = max(self.size(limit or self.choice([4, self.concrete(end) // 16, self.concrete(end)])), 1)
        return self.indices((segments + 1,), end, "offsets")

    def attempt(self, draw):
        """Adds what `draw` does, or nothing if its steps have no one right answer."""
        before = dict(self.nodes), dict(self.values), list(self.pool), dict(self.overwrites)
        try:
            draw(self)
        except Undefined:
            self.nodes, self.values, self.pool, self.overwrites = before
            return False
        return True

    def _destination(self, x, taken):
        if x.value.counted:
            return None
        fitting = [
            Ref(number)
            for number, node in self.nodes.items()
            if isinstance(node, Input) and node.shape is not None and 0 not in node.layout.steps
            if (node.dtype, self.concrete(node.shape)) == (x.dtype.name, x.shape) and Ref(number) not in taken
        ]
        if self.overwrites.get(x.ref) in fitting:
            return self.overwrites[x.ref]
        if fitting and self.chance(0.3):
            return self.choice(fitting)
        return draw_layout(self, x.ndim, False) if self.chance(0.7) else None

    def finish(self):
        """Most results that no step uses are outputs, and so are some others."""
        used = {leaf for leaf in leaves(self.nodes) if isinstance(leaf, Ref)}
        outputs, share = [], self.choice([0, 0.1, 0.35])
        for x in reversed([x for x in self.pool if isinstance(self.nodes[x.ref.node], Step)]):
            if not outputs or self.chance(share if x.ref in used else 0.9):
                outputs.append(Output(x.ref, self._destination(x, [output.into for output in outputs])))
        return Program(self.nodes, tuple(outputs)).pruned()


def generate(seed, elements, families):
    """A program, and its values unless Weft refused a step. Consecutive seeds take turns to include every op."""
    draft = Draft(seed, elements)
    every = [draw for family in families or FAMILIES for draw in DRAWS[family]]
    # Each program has favourites, so that rare ops also meet their own kind.
    weights = {family: weight * draft.lognormvariate(0, 1.5) for family, weight in FAMILIES.items()}
    plan = [draft.choice(DRAWS[draft.weighted(weights)]) for _ in range(draft.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 6]))]
    plan.insert(draft.randint(0, len(plan)), every[seed % len(every)])
    try:
        for draw in plan:
            any(draft.attempt(draw) for _ in range(4))
        while not draft.pool or isinstance(draft.nodes[draft.pool[-1].ref.node], Input):
            draft.attempt(draft.choice(every))
    except Refused:
        return Program(draft.nodes, (Output(Ref(len(draft.nodes) - 1)),)).pruned(), None
    return draft.finish(), draft.values
