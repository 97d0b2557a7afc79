"""What the workloads share: their inputs, the peers, and how a call is checked and timed."""

import ctypes
import gc
import os
import statistics
import subprocess
import tempfile
import time
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

# Every compiler starts cold, so that first calls are comparable.
SCRATCH = tempfile.mkdtemp()
os.environ.update(
    XLA_PYTHON_CLIENT_PREALLOCATE="false",
    TORCHINDUCTOR_CACHE_DIR=f"{SCRATCH}/inductor",
    TRITON_CACHE_DIR=f"{SCRATCH}/triton",
    WEFT_CACHE_DIR=f"{SCRATCH}/weft",
    CUDA_CACHE_DISABLE="1",
)
warnings.filterwarnings("ignore")

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import torch  # noqa: E402

import weft  # noqa: E402

Call = Callable[[], Any]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BYTES_PER_SECOND = 3.0e12  # An H100 SXM's measured copy rate.
OPERATIONS_PER_SECOND = 798e12  # What its tensor cores reach on bf16.
INDUCTOR_MODES: dict[str, str | None] = {"inductor": None}


@dataclass
class Workload:
    """`reference` gives the right answer in double precision, and `moved` is the bytes that no kernel can avoid."""

    weft: Call
    peers: dict[str, Call]
    reference: Call
    moved: int = 0
    # Turns Weft's result into what is compared with the reference. It is not timed.
    finish: Callable[[Any], Any] = lambda result: result
    # The multiplications and additions that the tensor cores cannot avoid.
    operations: float = 0


WORKLOADS: dict[str, Callable[[], Workload]] = {}


def workload(build: Callable[[], Workload]) -> Callable[[], Workload]:
    WORKLOADS[build.__name__] = build
    return build


def scaled(size: int, by: int) -> int:
    """A CPU gets a smaller problem."""
    return size if DEVICE == "cuda" else size // by


def rand(*shape: int, dtype: Any = torch.float32) -> Any:
    return torch.randn(*shape, device=DEVICE, dtype=dtype)


def size_of(*tensors: Any) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def inductor(function: Callable[..., Any], *inputs: Any) -> dict[str, Call]:
    return {
        name: partial(torch.compile(function, dynamic=False, mode=mode), *inputs)
        for name, mode in INDUCTOR_MODES.items()
    }


def _dense(tensor: Any) -> Any:
    """XLA takes only dense and aligned arrays, so it is given a copy of any other, made ahead."""
    return tensor.contiguous() if tensor.data_ptr() % 16 == 0 else tensor.clone(memory_format=torch.contiguous_format)


def xla(function: Callable[..., Any], *inputs: Any) -> dict[str, Call]:
    return {"xla": partial(jax.jit(function), *(jnp.from_dlpack(_dense(tensor)) for tensor in inputs))}


@cache
def _cub_library() -> ctypes.CDLL:
    """Built once for each architecture and version of the source."""
    source = Path(__file__).with_name("cub_peers.cu")
    architecture = "sm_{}{}".format(*torch.cuda.get_device_capability())
    library = source.parents[1] / "build" / "peers" / f"cub-{architecture}-{zlib.crc32(source.read_bytes())}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-O3", f"-arch={architecture}", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def cub(name: str, *tensors: Any) -> dict[str, Call]:
    """An entry point of `cub_peers.cu`, with its output and scratch made ahead."""
    if DEVICE != "cuda":
        return {}

    @cache
    def prepare() -> tuple[Any, Any, list[Any]]:
        entry, needed = getattr(_cub_library(), name), ctypes.c_size_t()
        arguments = [ctypes.byref(needed), *(ctypes.c_void_p(t.data_ptr()) for t in tensors), tensors[0].numel()]
        entry(None, *arguments)
        return entry, torch.empty(needed.value, dtype=torch.uint8, device=DEVICE), arguments

    def call() -> None:
        entry, scratch, arguments = prepare()
        if status := entry(ctypes.c_void_p(scratch.data_ptr()), *arguments):
            raise RuntimeError(f"{name}: CUDA error {status}")

    return {"cub": call}


def in_double(function: Callable[..., Any], *inputs: Any) -> Call:
    def widen(tensor: Any) -> Any:
        return (
            tensor.to(torch.complex128)
            if tensor.is_complex()
            else tensor.double()
            if tensor.is_floating_point()
            else tensor
        )

    return lambda: function(*map(widen, inputs))


def compare(
    ours: Callable[..., Any],
    in_torch: Callable[..., Any],
    in_jax: Callable[..., Any] | None,
    *inputs: Any,
    moved: int = 0,
) -> Workload:
    """The usual case: one function, written for Weft, for PyTorch and perhaps for JAX."""
    peers: dict[str, Call] = {
        "eager": partial(in_torch, *inputs),
        **inductor(in_torch, *inputs),
        **(xla(in_jax, *inputs) if in_jax else {}),
    }
    return Workload(partial(weft.jit(ours), *inputs), peers, in_double(in_torch, *inputs), moved)


def relative_error(result: Any, reference: Any) -> float:
    if not reference.is_floating_point() and not reference.is_complex():
        return float((result != reference).any())
    return float((result.to(reference.dtype) - reference).norm() / reference.norm())


def check(case: Workload) -> None:
    results, references = case.finish(case.weft()), case.reference()
    for result, reference in zip(*((r if isinstance(r, tuple) else (r,)) for r in (results, references)), strict=True):
        inexact = result.is_floating_point() or result.is_complex()
        allowed = (torch.finfo(result.dtype).eps * (1 if result.element_size() == 2 else 64)) if inexact else 0
        if not relative_error(result, reference) <= allowed:
            raise AssertionError(f"wrong result: relative error {relative_error(result, reference):.3g}")


def seconds_per_call(call: Call, repeats: int) -> float:
    if DEVICE == "cpu":
        time.sleep(0.02)  # The last library's idle threads spin for a while, on the cores that this one needs.
    start = time.perf_counter()
    for _ in range(repeats):
        result = call()
    jax.block_until_ready(result)
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def warmed(calls: dict[str, Call], first: dict[str, float] | None = None) -> dict[str, Call]:
    """Makes each call once, notes its seconds in `first`, and leaves out a peer that fails."""
    working = {}
    for name, call in calls.items():
        try:
            seconds_per_call(lambda: None, 1)
            taken = seconds_per_call(call, 1)
        except Exception as error:
            if name == "weft":
                raise
            print(f"  {name} refused: {str(error)[:80]!r}")
            continue
        working[name] = call
        if first is not None:
            first[name] = taken
    return working


def measure(calls: dict[str, Call], rounds: int = 7, seconds: float = 0.02) -> dict[str, tuple[float, float]]:
    """Returns each call's median microseconds and its first call's milliseconds.

    The calls take turns in every round, each for about `seconds`, so that a drifting clock treats them alike. One that
    is far behind them all gets only a first round.
    """
    first: dict[str, float] = {}
    calls = warmed(calls, first)
    times = {name: [seconds_per_call(call, 2)] for name, call in calls.items()}
    repeats = {
        name: max(2, min(2000, int(seconds / time)))
        for name, (time,) in times.items()
        if time < max(seconds, 5 * min(map(min, times.values())))
    }
    rows = [{name: seconds_per_call(calls[name], count) for name, count in repeats.items()} for _ in range(rounds)]
    times |= {name: [row[name] for row in rows] for name in repeats}
    return {name: (1e6 * statistics.median(times[name]), 1e3 * first[name]) for name in calls}


def floor_of(case: Workload) -> float:
    """In seconds, on an H100."""
    return max(case.moved / BYTES_PER_SECOND, case.operations / OPERATIONS_PER_SECOND)


def release() -> None:
    gc.collect()
    torch.cuda.empty_cache()
