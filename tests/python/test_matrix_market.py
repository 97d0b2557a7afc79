import numpy as np
import pytest
from checks import assert_close

import weft

HEADER = "%%MatrixMarket matrix coordinate real general\n"
CLEAN = HEADER + "2 3 3\n2 1 0.5\n1 3 -20\n2 1 1\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text, *options):
        (tmp_path / "a.mtx").write_bytes(text if isinstance(text, bytes) else text.encode())
        return weft.sparse.read_mtx(tmp_path / "a.mtx", *options)

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.upper().rstrip(),
        "\n" + CLEAN.replace("\n", " \n\n% caf\xe9\n").replace(" ", " \t"),
        HEADER + " 2 3 3\n+2 01 .5 % a half\n1 3 -2E+1\n2 1 +1.\n",
    ],
)
def test_spellings_give_one_matrix(read, text):
    a = read(text)
    assert (a.shape, a.offsets.tolist(), a.columns.tolist(), a.values.tolist()) == (
        (2, 3),
        [0, 1, 3],
        [2, 0, 0],
        [-20, 0.5, 1],
    )


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("coordinate pattern symmetric", "2 2 2\n2 1\n2 2", [[0.0, 1], [1, 1]]),
        ("coordinate integer skew-symmetric", "2 2 1\n2 1 9007199254740993", [[0, -(2**53) - 1], [2**53 + 1, 0]]),
        ("coordinate complex hermitian", "2 2 2\n1 1 3 0\n2 1 1 2", [[3, 1 - 2j], [1 + 2j, 0]]),
        ("array real general", "2 2\n1\n0\n3\n4", [[1.0, 3], [0, 4]]),
        ("array integer symmetric", "2 2\n1\n2\n3", [[1, 2], [2, 3]]),
        ("array real skew-symmetric", "2 2\n5", [[0, -5.0], [5, 0]]),
    ],
)
def test_kinds(read, kind, body, expected):
    assert_close(read(f"%%MatrixMarket matrix {kind}\n{body}").to_dense(), np.array(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected %%MatrixMarket"),
        ("2 3 3\n", ":1: expected %%MatrixMarket"),
        (HEADER.replace("real", "float"), ':1: expected real or .* not "float"'),
        (HEADER, "ends before its size line"),
        (HEADER + "2 -3 0", ":2: a size cannot be negative"),
        (HEADER + "2 3 1000000000000000\n1 1 1", "ends after 1 of the 1000000000000000 entries"),
        (HEADER + "1000000000000 3 0", "the limit is 2147483647"),
        (HEADER.replace("coordinate", "array") + "1000000 1000000\n1", r"ends before the entry at \(2, 1\)"),
        (HEADER.replace("general", "symmetric") + "2 3 0", "must be square"),
        (HEADER + "2 3 1\n0 1 1", r":3: \(0, 1\) is outside .* counts from 1"),
        (HEADER + "2 3 1\n1 1 1,5", ':3: expected a number, not "1,5"'),
        (HEADER + "2 3 1\n1 1", ":3: the line ends before a number"),
        (HEADER + "2 3 1\n1 1 1 2", ":3: '2' is one word too many"),
        (CLEAN + "1 1 1", ":6: there are more entries"),
        (CLEAN.encode("utf-16"), "zero bytes"),
    ],
)
def test_malformed_files_name_the_line_and_the_cause(read, text, message):
    with pytest.raises(weft.Error, match=message):
        read(text)


def test_values_are_not_silently_lost(read):
    assert read(CLEAN, weft.float16).dtype == np.float16
    with pytest.raises(weft.Error, match=r":3: 0\.5 cannot be held in i32"):
        read(CLEAN, weft.int32)


def test_the_command_line_fills_a_matrix(cli, tmp_path, examples, device):
    (tmp_path / "a.mtx").write_text(CLEAN)
    for name, values in {"x": [1, 10, 100], "y": [0, 7], "wanted": [-2000, 8.5]}.items():
        np.save(tmp_path / name, np.float32(values))
    run = ["run", examples / "spmv.mlir", "--device", device]
    cli(*run, "--input", "a.mtx", "--input", "x.npy", "--input", "y.npy", "--expect", "wanted.npy")
    assert "f32[2]" in cli(*run, "--input", "offsets=a.mtx", "--check")
    assert "cannot fill x" in cli(*run, "--input", "x=a.mtx", status=2)
    assert "with n = 3" in cli(*run, "--input", "a.mtx", "--input", "y.npy", status=2)
    assert "with n = 3" in cli("run", examples / "graph_attention.mlir", "--input", "a.mtx", status=2)
