"""Go's package tensor against numpy and ml_dtypes."""

import json
import subprocess

import ml_dtypes
import numpy as np
import pytest

SMALL = [
    np.dtype(t)
    for t in (
        np.float16,
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e4m3fnuz,
        ml_dtypes.float8_e5m2,
        ml_dtypes.float8_e5m2fnuz,
        ml_dtypes.float8_e8m0fnu,
    )
]
NUMBERS = [
    "b1",
    "i1",
    "i2",
    "i4",
    "i8",
    "u1",
    "u2",
    "u4",
    "u8",
    "f2",
    "f4",
    "f8",
    "c8",
    "c16",
]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:NumPy will stop allowing conversion")


class RefusedError(Exception):
    pass


def spelling(dtype):
    dtype = np.dtype(dtype)
    return dtype.name if dtype in SMALL[1:] else dtype.str


@pytest.fixture(scope="module")
def go(go_program):
    program = go_program("./pyinterop/tests/go/tensor")
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def call(op, array, to="i1", base=None):
            """Apply op to array, which is contiguous or a view of base."""
            base = array if base is None else base
            data = base.tobytes()
            request = {
                "op": op,
                "dtype": spelling(array.dtype),
                "to": spelling(to),
                "shape": array.shape,
                "strides": array.strides,
                "offset": array.ctypes.data - base.ctypes.data,
                "size": len(data),
            }
            process.stdin.write(json.dumps(request).encode() + b"\n" + data)
            process.stdin.flush()
            reply = json.loads(process.stdout.readline())
            out = process.stdout.read(reply["size"])
            if not reply["ok"]:
                raise RefusedError(out.decode())
            return out

        yield call


def assert_same_bits(got, want, inputs):
    unsigned = f"u{want.itemsize}"
    got, want = np.frombuffer(got, unsigned), want.view(unsigned)
    wrong = np.flatnonzero(got != want)[:8]
    bits = inputs.view(f"u{inputs.itemsize}")
    assert [(hex(bits[i]), hex(got[i]), hex(want[i])) for i in wrong] == []


def every(dtype):
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("dtype", SMALL, ids=str)
def test_every_small_float_widens_as_in_numpy(go, dtype):
    xs = every(dtype)
    assert_same_bits(go("convert", xs, "f4"), xs.astype("f4"), xs)
    np.testing.assert_array_equal(np.frombuffer(go("convert", xs, "f8")), xs.astype("f8"))


@pytest.mark.parametrize("dtype", SMALL, ids=str)
def test_float32_rounds_as_in_numpy(go, dtype):
    if dtype == ml_dtypes.float8_e8m0fnu:
        pytest.importorskip("ml_dtypes", "0.7")  # earlier versions round float32's subnormals up
    # Every pattern of the 20 bits that can decide a rounding, over three kinds of tail.
    top = np.arange(1 << 20, dtype="u4") << 12
    xs = np.concatenate([top, top + 1, top + 0xFFF]).view("f4")
    assert_same_bits(go("round", xs, dtype), xs.astype(dtype), xs)


def test_float64_is_rounded_once(go):
    halves = every(np.dtype("f2"))[:0x7BFF].astype("f8")
    ties = (halves[1:] + halves[:-1]) / 2
    xs = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    assert_same_bits(go("convert", xs, "f2"), xs.astype("f2"), xs)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant != 63, reason="needs x87 long doubles")
@pytest.mark.parametrize("order", "<>")
def test_long_doubles_round_to_float64(go, order):
    rng = np.random.default_rng(0)
    xs = np.ldexp(rng.normal(size=20000).astype("g") / 3, rng.integers(-1100, 1020, 20000))
    xs = np.append(xs, [0.0, -0.0, np.inf, -np.inf, np.finfo("f8").max, np.finfo("g").tiny])
    assert go("convert", xs.astype(order + "f16"), "f8") == xs.astype("f8").tobytes()
    pairs = xs[:100].view("G")
    assert go("convert", pairs.astype(order + "c32"), "c16") == pairs.astype("c16").tobytes()
    with pytest.raises(RefusedError, match="beyond the range of float64"):
        go("convert", np.array([np.finfo("g").max]), "f8")


EDGES = [
    0,
    1,
    -1,
    2,
    0.5,
    0.1,
    1e30,
    1e300,
    np.inf,
    -np.inf,
    np.nan,
    1 + 2j,
    65519,
    65520,
] + [
    sign * (2**bits + step)
    for bits in (7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64)
    for step in (-1, 0, 1)
    for sign in (1, -1)
]


def expected(x, source, to):
    """What the Python number x becomes, or None if it must be refused."""
    if to.kind != "c":
        if x.imag != 0:
            return None
        x = x.real
    try:
        y = np.array([x], dtype=to)
    except (OverflowError, ValueError):
        return None
    if source.kind in "fc" and to.kind in "fc":
        return y if np.isfinite(y[0]) == np.isfinite(complex(x)) else None
    return y if y.item() == x else None


@pytest.mark.parametrize("source", NUMBERS)
@pytest.mark.parametrize("order", "<>")
def test_a_conversion_is_exact_or_refused(go, source, order):
    source = np.dtype(order + source)
    for edge in EDGES:
        xs = expected(edge, np.dtype("f8"), source)
        for to in map(np.dtype, NUMBERS if xs is not None else []):
            want = expected(xs.item(), source, to)
            if want is None:
                with pytest.raises(RefusedError, match=r"element \[0\]"):
                    go("convert", xs, to)
            else:
                got = np.frombuffer(go("convert", xs, to), to)
                np.testing.assert_array_equal(got, want, f"{xs!r} to {to}")


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4", ">f8", "c16", "S3", "U5"])
def test_any_view_copies_in_c_order(go, dtype):
    rng = np.random.default_rng(1)
    for _ in range(150):
        rank = rng.integers(1, 5)
        shape = rng.integers(1, [0, 3000, 300, 40, 12][rank], rank)
        base = rng.integers(0, 100, shape, dtype="u1").astype(dtype)
        steps = rng.choice([1, 1, 1, -1, 2, -3], rank)
        view = base[tuple(slice(None, None, step) for step in steps)].transpose(rng.permutation(rank))
        if rng.random() < 0.2:
            view = np.broadcast_to(view[..., None], (2, *view.shape, 3))
        assert go("write", view, base=base) == view.tobytes()
        if view.dtype.kind in "iuf":
            assert go("convert", view, "i4", base) == view.astype("i4").tobytes()


@pytest.mark.parametrize(
    "unit",
    ["Y", "M", "3M", "W", "D", "h", "15m", "s", "10ms", "us", "ns", "ps", "fs", "as"],
)
def test_times_match_numpy(go, unit):
    counts = np.arange(-250, 250) * {"ps": 10**3, "fs": 10**6, "as": 10**9}.get(unit, 1)
    times = counts.astype(f">M8[{unit}]")
    got = [text.removesuffix("Z") for text in json.loads(go("times", times))]
    np.testing.assert_array_equal(np.array(got, "M8[ns]"), times.astype("M8[ns]"))
    if unit[-1] not in "YM":
        spans = counts.astype(f"m8[{unit}]")
        assert json.loads(go("durations", spans)) == spans.astype("m8[ns]").astype("i8").tolist()


@pytest.mark.parametrize("order", "<>")
def test_strings_match_numpy(go, order):
    texts = np.array(["", "a", "a\0b", "é\u0100", "\U0001f600\U00010000", "trailing "], order + "U9")
    assert json.loads(go("strings", texts)) == texts.tolist()
