"""Runs PyTorch's own op samples through the back end, with fallback off, beside eager PyTorch.

As a script it runs them all, in several processes, and prints the table that docs/torch-ops.md holds.
"""

import argparse
import functools
import multiprocessing
import os
import random
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch.testing._internal import common_methods_invocations
from torch.utils._pytree import tree_leaves, tree_map_only

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "int64": torch.int64}
OPS = {op.full_name: op for op in common_methods_invocations.op_db}
# Dynamo cannot trace the reseeding that some ops are wrapped in, and random samples are left out anyway.
common_methods_invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)
# Their results are unspecified or random, so there is nothing to compare.
UNCOMPARABLE = ("empty", "rand", "dropout", "bernoulli", "multinomial", "normal", "uniform", "cauchy", "exponential")
UNCOMPARABLE += ("geometric", "rrelu", "fractional", "gumbel", "lowrank", "resize", "jiterator", "multi_head")


def call(op, first, args, kwargs):
    return op(first, *args, **kwargs)


def copied(sample, convert=lambda x: x):
    # An op may read storage beyond its operand, or write to it.
    def copy(x):
        whole = torch.empty(0, dtype=x.dtype, device=x.device).set_(x.untyped_storage().clone())
        return convert(whole).as_strided(x.shape, x.stride(), x.storage_offset())

    return tree_map_only(
        torch.Tensor, lambda x: copy(x) if x.layout == torch.strided else x, (sample.input, sample.args, sample.kwargs)
    )


def compare(op, sample, actual, expected):
    """A result may differ from eager's by rounding: it must be close to that, or no further from eager's in f64."""
    if op in (torch.topk, torch.sort):
        # Which of equal elements is picked is unspecified, and with sorted=False so is their order.
        axis = sample.kwargs.get("dim", (sample.args[op is torch.topk :] or (-1,))[0])
        torch.testing.assert_close(sample.input.gather(axis, actual[1]), actual[0], equal_nan=True)
        if not sample.kwargs.get("stable"):
            actual, expected = (x[0].sort(axis)[0] if op is torch.topk else x[0] for x in (actual, expected))
    if op is torch.argsort and not sample.kwargs.get("stable"):
        # Any order of equal elements is right, so long as each is named once.
        axis = sample.kwargs.get("dim", (sample.args or (-1,))[0])
        actual, expected = ((sample.input.gather(axis, x), x.sort(axis)[0]) for x in (actual, expected))
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True)
    except AssertionError:
        exact = call(op, *copied(sample, lambda x: x.double() if x.is_floating_point() else x))
        for ours, theirs, truth in zip(*map(tree_leaves, (actual, expected, exact)), strict=True):
            if not (isinstance(theirs, torch.Tensor) and theirs.is_floating_point() and theirs.numel()):
                torch.testing.assert_close(ours, theirs, equal_nan=True)
                continue
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            error = (theirs.double() - truth).abs().nan_to_num(0, 0).max().item()
            scale = truth.abs().nan_to_num(0, 0).max().item() * torch.finfo(ours.dtype).eps
            allowed = 2 * error + 4 * scale
            close = torch.isclose(ours.double(), truth.double(), 0, allowed, True) | torch.isclose(
                ours, theirs, equal_nan=True
            )
            assert close.all(), f"{ours[~close][:4]} where eager has {theirs[~close][:4]}"


def check(name, dtype, device="cpu", most=None, seed=0):
    """Returns None if the op does not apply, "" if all samples match, and otherwise why one did not compile.

    A wrong result raises AssertionError.
    """
    op = OPS[name]
    if any(word in name for word in UNCOMPARABLE) or dtype not in op.supported_dtypes(device):
        return None
    torch.manual_seed(seed)
    samples, outcome = [s for s in op.sample_inputs(device, dtype) if not s.kwargs.get("dropout_p")], None
    for sample in random.Random(seed).sample(samples, min(most or len(samples), len(samples))):
        try:
            expected = call(op.op, *copied(sample))
        except Exception:
            continue
        torch._dynamo.reset()
        compiled = torch.compile(call, backend="weft", options={"fallback": False}, fullgraph=True)
        try:
            actual = compiled(op.op, *copied(sample))
        except torch._dynamo.exc.BackendCompilerFailed as error:
            return (
                f"{error.inner_exception}".splitlines()[0]
                if "fallback is off" in str(error)
                else f"not traced: {error.inner_exception!r:.150}"
            )
        except torch._dynamo.exc.TorchDynamoException:
            return "not traced by Dynamo"
        compare(op.op, sample, actual, expected)
        outcome = ""
    return outcome


def documented():
    """Each op and dtype that the table in the docs says matches."""
    rows = [line.split("|") for line in (Path(__file__).parents[2] / "docs/torch-ops.md").read_text().splitlines()]
    rows = [cells for cells in rows if len(cells) == 5 and "`" in cells[3]]
    return [
        (name.strip("`"), DTYPES[label.strip()])
        for _, labels, _, names, _ in rows
        for name in names.split()
        for label in labels.split(",")
    ]


def row(name, device, most):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    cells = {}
    for label, dtype in DTYPES.items():
        try:
            cells[label] = (
                check(name, dtype, device, most)
                if not cells.get("f32") or "fallback" not in cells["f32"]
                else cells["f32"]
            )
        except Exception as error:
            cells[label] = f"WRONG {error!r:.300}"
    return name, cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(OPS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--most", type=int, help="samples of each op and dtype; by default all")
    options = parser.parse_args()
    rows = {}
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")) as pool:
        for name, cells in pool.map(functools.partial(row, device=options.device, most=options.most), options.names):
            rows[name] = cells
            print(name, {label: cell for label, cell in cells.items() if cell} or "", file=sys.stderr, flush=True)
    print("| Dtypes that match eager | Count | Ops |\n|---|--:|---|")
    groups = {}
    for name, cells in sorted(rows.items()):
        if matching := ", ".join(label for label, cell in cells.items() if cell == ""):
            groups.setdefault(matching, []).append(f"`{name}`")
    for matching, names in sorted(groups.items(), key=lambda group: -len(group[1])):
        print(f"| {matching} | {len(names)} | {' '.join(names)} |")
    return any("WRONG" in (cell or "") for cells in rows.values() for cell in cells.values())


if __name__ == "__main__":
    sys.exit(main())
