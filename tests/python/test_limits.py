"""Input past a stated limit is refused, with the limit. Damaged text is refused too."""

import json
import random

import numpy as np
import pytest

import weft

DEEP = 100_000


def program(body, tail=""):
    return f"weft.program @p(%v0: f32[4]) {{\n{body}\nreturn %v0 : f32[4] }} {tail}"


def map_of(count):
    steps = "".join(f"%s{k + 1} = negative %s{k} : f32\n" for k in range(count))
    return program(f"%y = map [4] (%s0 = %v0 : f32) -> f32 {{ {steps} yield %s{count} : f32 }}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("module { " * DEEP, "nest over 256"),
        ("#a = " + "[" * DEEP, "nest over 256"),
        ("#a = " + "{a = " * DEEP, "nest over 256"),
        ("!t = " + "tuple <\n" * DEEP, "nest over 256"),
        ("!t = " + "tuple<() -> " * DEEP, "nest over 256"),
        (program("", "loc(" + '"a"(' * DEEP), "nest over 256"),
        ("#a = affine_map<(d0) -> (" + "-" * DEEP + "d0)>", "over 4096 terms"),
        ("#a = affine_map<(d0) -> (" + "(d0) mod " * DEEP + "2)>", "over 4096 terms"),
        (program("%n = size " + "(" * 100 + "1" + ")" * 100), "nests over 64"),
        (program("%y = empty f32[1, 1, 1, 1, 1, 1, 1, 1, 1]"), "above the limit of 8"),
        (map_of(4097), "holds 4097 ops; the limit is 4096"),
        (program("".join(f"%{k} = size 1\n" for k in range(200_001))), "holds 200001 ops; the limit is 200000"),
    ],
    ids=lambda text: text[:24],
)
def test_text_past_a_limit(cli, tmp_path, text, message):
    (tmp_path / "large.mlir").write_text(text)
    assert message in cli("run", "large.mlir", status=2)


def test_text_within_the_limits(cli, tmp_path):
    ignored = "// " + "(" * 1000 + "\n" + program("", 'loc("\\"' + "[" * 1000 + '")')
    writes = "".join(f"%v{k + 1} = update %v{k} : f32[4], %v0 : f32[4] (i) -> (i) if i < 3\n" for k in range(300))
    for text in (ignored, program(writes), map_of(4096)):
        (tmp_path / "fine.mlir").write_text(text)
        assert json.loads(cli("run", "fine.mlir", "--device", "cpu", "--json"))["ok"]


@pytest.mark.parametrize(("words", "size"), [(["dump"], 2**26 + 1), (["run"], 2**30 + 1)])
def test_a_program_file_past_its_limit(cli, tmp_path, words, size):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(size)
    assert f"larger than the limit of {size - 1} bytes" in cli(*words, "large", status=2)


def test_a_data_file_larger_than_memory(cli, examples, tmp_path):
    with (tmp_path / "large.npy").open("wb") as file:
        file.truncate(2**43)
    assert "larger than the limit" in cli("run", examples / "softmax.mlir", "--input", "large.npy", status=2)


def test_a_trace_that_never_ends_is_stopped():
    @weft.jit
    def for_ever(x):
        while True:
            weft.flip(x, 0)

    with pytest.raises(weft.Error, match="a program may have 200000 ops"):
        for_ever(np.ones(3))


def test_damaged_text_is_read_or_refused(examples):
    choose = random.Random(0)
    texts = [path.read_text() for path in sorted(examples.glob("*.mlir"))]
    refused = 0
    for _ in range(3000):
        words = choose.choice(texts).split(" ")
        at = choose.randrange(len(words))
        words[at : at + choose.randrange(3)] = choose.choices(choose.choice(texts).split(" "), k=choose.randrange(3))
        try:
            weft.parse(" ".join(words))
        except weft.Error as error:
            assert "internal error" not in str(error)
            refused += 1
    assert 1000 < refused < 3000


def test_a_broken_promise_is_reported(cli, tmp_path):
    (tmp_path / "far.mlir").write_text(
        "weft.program @far(%x: f32[4]) {\n"
        f"%y = view %x : f32[4] -> [4] (i) -> (i + {2**30}) unchecked\n"
        "return %y : f32[4] }"
    )
    assert "bad memory access" in json.loads(cli("run", "far.mlir", "--device", "cpu", "--json", status=4))["error"]
    assert "out of range for an axis of 4 elements (far.mlir:2)" in cli("run", "far.mlir", "--check", status=2)
