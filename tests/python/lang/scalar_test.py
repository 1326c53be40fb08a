"""Values, loops, branches and calls of `quark.lang`."""

import threading

import numpy as np
import pytest

import quark
import quark.lang as ql
from quark import InputError, QuarkTensor


def mapped(function, values, device, dtype="f32"):
    @ql.kernel
    def each(x, out):
        for i in ql.items(x.shape[0]):
            out[i] = function(x[i])

    out = QuarkTensor.empty(len(values), dtype=dtype, device=device)
    each(QuarkTensor.from_numpy(values, device=device), out)
    return out.to_numpy()


FLOATS = np.array([-7.75, -2.5, -0.25, 0.5, 1, 3.5, 20.25], np.float32)
INTS = np.array([0, 1, 2, 7, 100, 12345], np.int32)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x: 2 - x / 4 * -x, None),
        (lambda x: 3 / x + x**3 + abs(x), None),
        (lambda x: np.float32(2) * x + (x > 0), None),
        (ql.exp, np.exp),
        (lambda x: ql.log(abs(x)) + ql.sqrt(abs(x)), lambda x: np.log(abs(x)) + np.sqrt(abs(x))),
        (lambda x: ql.sin(5 * x) + ql.cos(x), lambda x: np.sin(5 * x) + np.cos(x)),
        (ql.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
        (ql.gelu, lambda x: x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))),
        (ql.relu, lambda x: np.maximum(x, 0)),
        (lambda x: ql.minimum(ql.floor(x), 2), lambda x: np.minimum(np.floor(x), 2)),
        (lambda x: x.astype("i32"), np.trunc),
        (lambda x: (x / 3).astype("f16"), lambda x: (x / 3).astype(np.float16)),
        (
            lambda x: ql.where(~(x < 0) & (x != 1), 1.5, x),
            lambda x: np.where((x >= 0) & (x != 1), 1.5, x),
        ),
    ],
)
def test_floats_follow_numpy(ours, theirs, device):
    np.testing.assert_allclose(
        mapped(ours, FLOATS, device), (theirs or ours)(FLOATS), rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda n: n // 3 - n % 5 * -n,
        lambda n: (n << 3 | 5) ^ (~n >> 1),
        lambda n: abs(3 - n) + 100 // (n + 1),
        lambda n: (n / 2 + 0.25).astype("i32" if isinstance(n, ql.Value) else "i4"),
    ],
)
def test_integers_follow_numpy(function, device):
    np.testing.assert_array_equal(mapped(function, INTS, device, "i32"), function(INTS))


def test_unsigned_bits_wrap(device):
    def mix(n):
        return (n.astype("u32") * 0x9E3779B9 >> 4).astype("i32")

    expected = (INTS.astype(np.uint32) * np.uint32(0x9E3779B9) >> 4).astype(np.int32)
    np.testing.assert_array_equal(mapped(mix, INTS, device, "i32"), expected)


def test_loops_and_branches_carry_variables(device):
    def collatz(start):
        n, steps, odd_total = ql.variable(start + 1), ql.variable(0), ql.variable(0)
        for _ in ql.while_loop(lambda: n > 1):  # noqa: B023
            is_odd = n % 2 == 1
            with ql.when(is_odd):
                n.assign(3 * n + 1)
            with ql.when(~is_odd):
                n //= 2
            steps += 1
        for i in ql.range(1, steps, 2):
            for _ in range(2):
                odd_total += i
        return odd_total

    def expected(n, steps=0):
        while n > 1:
            n, steps = (3 * n + 1 if n % 2 else n // 2), steps + 1
        return 2 * sum(range(1, steps, 2))

    assert mapped(collatz, INTS, device, "i32").tolist() == [expected(n + 1) for n in INTS.tolist()]


def test_a_block_sums_through_shared_memory(device):
    @ql.kernel(x="strided [M, N]", out="[M]")
    def row_sums(x, out):
        ql.set_grid(x.shape[0], 64)
        row, own, partial = x[ql.block_index()], ql.variable(0.0), ql.shared(2)
        for first in ql.range(0, x.shape[1], 64):
            column = first + ql.thread_index()
            own += row.load(column, mask=column < x.shape[1])
        partial.store(ql.warp_index(), value=ql.sum_over_lanes(own), mask=ql.lane_index() == 0)
        ql.sync_block()
        with ql.when(ql.thread_index() == 0):
            out[ql.block_index()] = partial[0] + partial[-1]

    x = QuarkTensor.randn(150, 5, device=device, seed=1).permute(1, 0)
    out = QuarkTensor.empty(5, device=device)
    row_sums(x, out)
    np.testing.assert_allclose(out.to_numpy(), x.to_numpy().sum(1), atol=1e-4)


def test_only_layouts_and_constants_trace_again(device):
    traces = []

    @ql.kernel(x="[M]", out="[M]")
    def affine(x, out, scale, shift, other=None, *, power=1):
        traces.append(power)
        for i in ql.items(x.shape[0]):
            out[i] = x[i] ** power * scale + shift + (0 if other is None else other[0])

    for count, scale, shift, power in [
        (5, 2.0, 1, 1),
        (300, 0.5, -4, 1),
        (7, 3.0, 9, 2),
        (0, 2.0, 1, 3),
    ]:
        values = np.arange(count, dtype=np.float32)
        x, out = (QuarkTensor.from_numpy(values, device=device) for _ in "xo")
        affine(x, out, scale, shift=shift, power=power)
        np.testing.assert_allclose(out.to_numpy(), values**power * scale + shift)
    assert traces == [1, 2]


@ql.kernel(x="[M]", out="in_place [M]")
def increment(x, out):
    for i in ql.items(x.shape[0]):
        out[i] = x[i] + 1


def test_a_graph_replays_a_kernel(device):
    x = QuarkTensor.zeros(200, device=device)
    with quark.capture_graph() as graph:
        increment(x, x)
        doubled = x * 2
    for _ in range(3):
        graph.replay()
    assert set(doubled.to_numpy()) == {6}


def test_threads_trace_at_once():
    results = {}

    def work(factor):
        results[factor] = mapped(lambda x: sum(x for _ in range(200 * factor)), FLOATS, "sim")

    threads = [threading.Thread(target=work, args=[factor]) for factor in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for factor in (1, 2, 3):
        np.testing.assert_array_equal(results[factor], FLOATS * 200 * factor)


def test_the_tuner_tries_the_choices_and_keeps_one(tmp_path, monkeypatch):
    tried = []

    @ql.kernel(choices={"turns": (3000, 1, 100000)})
    def slow(x, out, *, turns):
        tried.append(turns)
        room = ql.shared(turns)  # The last choice does not fit.
        for turn in ql.range(turns):
            room.store(turn, value=x[0], mask=ql.thread_index() == 0)
        ql.sync_block()
        out[ql.thread_index()] = room[0] + 0 * turns

    x, out = QuarkTensor.from_numpy([2.0], device="sim"), QuarkTensor.empty(32, device="sim")
    with quark.max_autotune():
        slow(x, out)
    assert set(tried) == {3000, 1, 100000}
    assert set(out.to_numpy()) == {2}
    assert "3000" in slow.ir(x, out, turns=3000)


def test_the_source_can_be_printed():
    x = QuarkTensor.empty(8, device="cpu")
    assert "store" in increment.ir(x, x)
    assert ".target sm_86" in increment.ptx(x, x, target="sm_86")
    assert "kernel void" in increment.msl(x, x)


def test_print_writes_a_line_for_each_thread(capfd):
    @ql.kernel
    def show(x):
        for i in ql.items(2):
            ql.print("x[{}] is {}", i, x[i])

    show(QuarkTensor.from_numpy([7, 8], device="sim"))
    quark.synchronize("sim")
    assert capfd.readouterr().out.splitlines() == ["x[0] is 7", "x[1] is 8"]


def test_bad_calls_are_refused():
    x = QuarkTensor.zeros(8, device="sim")
    for error, text, arguments in [
        (InputError, r"'out' must have the shape \[8\]", (x, QuarkTensor.zeros(9, device="sim"))),
        (InputError, "'out' must not overlap 'x'", (x[1:], x[:-1])),
        (InputError, "'out' must be on", (x, QuarkTensor.zeros(8, device="cpu"))),
        (TypeError, "'x' must be a QuarkTensor", (np.zeros(8), x)),
        (TypeError, "needs 'out'", (x,)),
    ]:
        with pytest.raises(error, match=text):
            increment(*arguments)
    with pytest.raises(InputError, match="cannot read the rule for 'x'"):
        ql.kernel(x="output [M]")(increment.function)
