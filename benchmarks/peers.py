"""Times Weft beside its peers, on the GPU if PyTorch has one and otherwise on the CPU.

Each line has the floor (bytes or operations over an H100's rate), Weft's speed-up over the best peer, and then each
one's median microseconds a call with, in brackets, the milliseconds of its first call. A wrong result stops the run.
"""

import argparse
import importlib

import harness
import jax
import torch

import weft

for family in ["maps", "reductions", "scans", "grouping", "sparse", "products", "attention"]:
    importlib.import_module(family)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="run only the workloads whose names start like this")
    parser.add_argument("--autotune", action="store_true", help="also time Inductor's max-autotune mode")
    parser.add_argument("--alone", action="store_true", help="time only Weft")
    options = parser.parse_args()
    if options.autotune:
        harness.INDUCTOR_MODES["inductor-tuned"] = "max-autotune-no-cudagraphs"

    name = torch.cuda.get_device_name() if harness.DEVICE == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"{name}; weft {weft.__version__}, torch {torch.__version__}, jax {jax.__version__}")
    # Keeps each compiler's one-time start-up out of the first workload's figure.
    warm = harness.compare(weft.cos, lambda x: x.cos() + 1, jax.numpy.cos, harness.rand(64))
    harness.measure({"weft": warm.weft} | ({} if options.alone else warm.peers), rounds=1)

    for title, build in harness.WORKLOADS.items():
        if not title.startswith(tuple(options.prefixes)):
            continue
        torch.manual_seed(0)
        torch._dynamo.reset()
        case = build()
        times = harness.measure({"weft": case.weft} | ({} if options.alone else case.peers))
        harness.check(case)
        cells = [f"{peer} {median:.1f} [{first:.0f}]" for peer, (median, first) in times.items()]
        if best := min((median for peer, (median, _) in times.items() if peer != "weft"), default=None):
            cells.insert(0, f"{best / times['weft'][0]:.2f}x")
        if harness.DEVICE == "cuda":
            cells.insert(0, f"floor {1e6 * harness.floor_of(case):.0f}")
        print(f"{title}: {' | '.join(cells)}", flush=True)
        del case
        harness.release()


if __name__ == "__main__":
    main()
