"""What goes wrong around Weft, in the cache, the disk, memory and processes, costs time but no result."""

import ctypes
import json
import os
import re
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from checks import assert_close, random

import weft

PROGRAM = """
weft.program @times(%x: f32[n]) {{
  %y = map [n] (%a = %x : f32) -> f32 {{
    %k = constant {}.0 : f32
    %r = multiply %a, %k : f32
    yield %r : f32
  }}
  return %y : f32[n]
}}
"""
COMPILED, FROM_DISK = (1, 0), (0, 1)


@pytest.fixture
def run(cli, tmp_path):
    """Runs and checks the program that multiplies by `k`, and returns how many variants were compiled and read."""
    for k in range(2, 6):
        (tmp_path / f"{k}.mlir").write_text(PROGRAM.format(k))

    def checked(k=2, *words, device="cpu", **options):
        report = json.loads(cli("run", f"{k}.mlir", "--device", device, "--check", "--json", *words, **options))
        return report["compiles"], report["disk_hits"]

    return checked


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def entries(cache):
    return list(cache.glob("*.weftcache"))


def disk_of(size, at_the_end):
    """Options for a process whose files cannot grow past a size. It is killed there, or else its write fails."""

    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        signal.signal(signal.SIGXFSZ, at_the_end)

    return {"preexec_fn": limit, "restore_signals": False}


def obey_permissions():
    drop_from_bounding_set, override_permissions = 24, 1
    ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions)


def test_the_disk_cache(cli, run, device, cache, tmp_path):
    assert [run(device=device), run(device=device)] == [COMPILED, FROM_DISK]
    assert run(2, "--size", "n=96", device=device) == FROM_DISK
    assert run(device=device, env={"WEFT_DUMP_DIR": "dumps"}) == FROM_DISK
    stages = {re.search(r"\d-(\w+)\.\w+$", path.name)[1] for path in (tmp_path / "dumps").iterdir()}
    assert stages >= {"input", "simplified", "fused", "kernel", "llvm"}

    (cache / "notes.txt").write_text("mine")
    assert json.loads(cli("cache", "--json"))["entries"] == 1
    assert json.loads(cli("cache", "clear", "--json"))["entries"] == 0
    assert [path.name for path in cache.iterdir()] == ["notes.txt"]


def test_damaged_entries_are_rebuilt(run, device, cache):
    run(device=device)
    (entry,) = entries(cache)
    whole = entry.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (0, 9, 20, 50, len(whole) - 9)]
    for damaged in (b"", whole[:20], whole[: len(whole) // 2], whole + b"\0", *flipped):
        entry.write_bytes(damaged)
        assert [run(device=device), run(device=device)] == [COMPILED, FROM_DISK]


def test_an_entry_under_another_key_is_not_used(run, cache):
    run(2)
    (first,) = entries(cache)
    run(3)
    (second,) = set(entries(cache)) - {first}
    second.write_bytes(first.read_bytes())
    assert run(3) == COMPILED


@pytest.mark.gpu
@pytest.mark.skipif("emulator" not in os.environ.get("WEFT_CUDA_DRIVER", ""), reason="needs the emulator")
def test_each_architecture_has_its_own_entry(run):
    counts = [run(device="cuda", env={"WEFT_EMULATOR_SM": sm}) for sm in ("80", "90", "80", "90")]
    assert counts == [COMPILED, COMPILED, FROM_DISK, FROM_DISK]


def test_sixteen_processes_on_an_empty_cache(run, cache):
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(run, [2, 3, 4, 5] * 4)) <= {COMPILED, FROM_DISK}
    assert [run(k) for k in range(2, 6)] == [FROM_DISK] * 4
    assert not list(cache.glob("*.tmp"))


def test_a_writer_that_is_killed_leaves_no_entry(cli, run, cache):
    cli("run", "2.mlir", "--device", "cpu", status=-signal.SIGXFSZ, **disk_of(200, signal.SIG_DFL))
    assert (entries(cache), [path.stat().st_size for path in cache.glob("*.tmp")]) == ([], [200])
    assert [run(), run()] == [COMPILED, FROM_DISK]
    cli("cache", "clear")
    assert not list(cache.iterdir())


def test_a_full_disk(run, cache):
    assert [run(**disk_of(200, signal.SIG_IGN)) for _ in range(2)] == [COMPILED] * 2
    assert not entries(cache) + list(cache.glob("*.tmp"))


@pytest.mark.parametrize(("at_the_end", "status"), [(signal.SIG_IGN, 2), (signal.SIG_DFL, -signal.SIGXFSZ)])
def test_an_old_output_outlives_a_failed_write(cli, run, tmp_path, at_the_end, status):
    run(2, "--output", "out.npy")
    old = (tmp_path / "out.npy").read_bytes()
    cli(
        "run",
        "2.mlir",
        "--device",
        "cpu",
        "--seed",
        1,
        "--output",
        "out.npy",
        status=status,
        **disk_of(200, at_the_end),
    )
    assert (tmp_path / "out.npy").read_bytes() == old


def test_a_replaced_output_keeps_its_permissions(run, tmp_path):
    (tmp_path / "out.npy").touch()
    (tmp_path / "out.npy").chmod(0o664)
    run(2, "--output", "out.npy", umask=0o077)
    assert (tmp_path / "out.npy").stat().st_mode & 0o777 == 0o664


def test_a_read_only_cache_is_still_read(run, cache):
    assert run(env={"WEFT_CACHE_DIR": str(Path(os.devnull) / "cache")}) == COMPILED
    run(2)
    for path in (*cache.iterdir(), cache):
        path.chmod(0o500)
    assert [run(k, preexec_fn=obey_permissions) for k in (2, 3, 3)] == [FROM_DISK, COMPILED, COMPILED]


def test_what_others_can_write_to_is_not_trusted(cli, run, cache):
    run()
    assert cache.stat().st_mode & 0o777 == 0o700
    entries(cache)[0].chmod(0o666)
    assert [run(), run()] == [COMPILED, FROM_DISK]
    cache.chmod(0o777)
    assert run() == COMPILED
    assert "others can write to it" in cli("cache")


def test_the_entries_used_longest_ago_go_first(cli, run, cache):
    run(2)
    run(3)
    for entry in entries(cache):
        os.utime(entry, (1000, 1000))
    others = [cache / f"{age}.weftcache" for age in range(5)]
    for age, other in enumerate(others):
        other.write_bytes(bytes(400_000))
        os.utime(other, (9000 - age, 9000 - age))
    (cache / ".weft-ledger").unlink()
    (cache / "notes.txt").write_text("mine")

    assert run(2) == FROM_DISK
    assert run(4, env={"WEFT_CACHE_MIB": "1"}) == COMPILED
    assert [other.exists() for other in others] == [True, True, False, False, False]
    assert [run(2), run(4), run(3)] == [FROM_DISK, FROM_DISK, COMPILED]
    assert (cache / "notes.txt").exists()
    assert [run(5, env={"WEFT_CACHE_MIB": "0"}) for _ in range(2)] == [COMPILED] * 2


def test_the_cache_stays_within_its_bound(cli, run, cache, tmp_path):
    # An entry holds its kernel's name, and so its program's.
    for k in range(12):
        (tmp_path / "long.mlir").write_text(PROGRAM.format(k).replace("times", "t" * 60_000))
        assert run("long", env={"WEFT_CACHE_MIB": "1"}) == COMPILED
        assert sum(path.stat().st_size for path in entries(cache)) <= 2**20
    assert 1 < len(entries(cache)) < 12
    assert run("long") == FROM_DISK


def test_the_next_call_works_after_memory_has_run_out(device):
    x = weft.asarray(random(2**16), device=device)

    @weft.jit
    def ranks(x, copies):
        return weft.sort(weft.broadcast_to(x, (copies, x.shape[0])), axis=0)[0, :3]

    with pytest.raises(weft.Error, match="out of memory"):
        ranks(x, 2**30)
    assert_close(ranks(x, 2), random(2**16)[:3])


FORKS = """
import os, signal, threading
import numpy as np
import weft

x = np.ones(2**22, np.float32)
double = weft.jit(lambda x: x + x)
double(x)
done = False

def compile_all_the_time():
    for axes in range(2**8):
        if not done:
            double(np.ones([4] * 8, np.float32)[tuple(slice(None, None, 1 + (axes >> k & 1)) for k in range(8))])

thread = threading.Thread(target=compile_all_the_time)
thread.start()
for _ in range(4):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        other = double(np.ones([4] * 8, np.float32).T)
        os._exit(0 if (double(x) == 2).all() and (other == 2).all() else 1)
    assert os.waitpid(child, 0)[1] == 0
done = True
thread.join()
"""


def test_a_child_forked_while_a_thread_compiles_can_compile_and_run(cache):
    environment = os.environ | {"WEFT_CACHE_DIR": str(cache), "WEFT_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORKS], env=environment, check=True)
