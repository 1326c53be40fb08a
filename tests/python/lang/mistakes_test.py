"""Each mistake names its line, which here has a comment with a part of the message."""

import inspect

import pytest

import quark
import quark.lang as ql
from quark import QuarkTensor


def python_if(x, out):
    if x[0, 0] > 0:  # Python cannot decide on a GPU value
        out[0, 0] = 1


def python_range(x, out):
    for i in range(ql.thread_index()):  # is no Python number
        out[0, i] = 1


def out_of_bounds(x, out):
    out[0, 0] = x[ql.thread_index() + 1, 0]  # out of bounds


def missing_barrier(x, out):
    ql.set_grid(1, 64)
    room = ql.shared(64)
    room[ql.thread_index()] = 1
    out[0, ql.thread_index()] = room[63 - ql.thread_index()]  # unwritten shared memory


def two_blocks_write(x, out):
    ql.set_grid(2, 32)
    out[0, ql.thread_index()] = ql.block_index()  # race


def verifier_refuses(x, out):
    ql.print("{} {}", x[0, 0])  # op 'print'


def lost_update(x, out):
    total = 0
    for i in ql.range(4):  # rebinds `total`
        total = total + x[0, i]


def host_counter(x, out):
    column = 0
    for _ in ql.range(4):  # rebinds `column`
        out[0, column] = 1
        column = column + 1


def unconditional_choice(x, out):
    sign = 1
    with ql.when(x[0, 0] < 0):  # rebinds `sign`
        sign = -1
    out[0, 0] = sign


def escaped_value(x, out):
    with ql.when(x[0, 0] < 0):
        inner = x[0, 1]
    out[0, 0] = inner  # which has ended


def early_return(x, out):
    with ql.when(ql.thread_index() > 0):
        return  # cannot be left early
    out[0, 0] = 1


def loop_break(x, out):
    for i in ql.range(4):  # cannot be left by `break`
        out[0, i] = 1
        break


def writes_input(x, out):
    x[0, 0] = 1  # 'x' is an input


def float_index(x, out):
    out[0, x[0, 0]] = 1  # must be an integer


def huge_constant(x, out):
    out[0, 0] = ql.thread_index() + 2**40  # does not fit


def wrong_product(x, out):
    ql.gemm(x, x, lambda sums, tile: tile.store(out, sums))  # 'out' must have the shape [32, 32]


def epilogue_out_of_bounds(x, out):
    def epilogue(sums, tile):
        out[tile.rows + 1, tile.columns] = sums  # out of bounds

    ql.gemm(x, x, epilogue)


def after_skeleton(x, out):
    ql.for_each_row(x, lambda row: row.store(out, 1))
    out[0, 0] = 1  # must end its kernel


def reduction_in_branch(x, out):
    def body(row):
        with ql.when(row.index > 0):
            ql.sum(row.load(x))  # cannot be in a GPU loop or branch

    ql.for_each_row(x, body)


def gather_out_of_bounds(x, out):
    def body(row):
        shifted = x[row.index, row.columns + 1]  # out of bounds
        row.store(out, shifted)

    ql.for_each_row(x, body)


def variable_in_callback(x, out):
    count = ql.variable(0)
    ql.for_each_row(x, lambda row: count.assign(1))  # cannot assign a variable from outside


def unequal_tiles(x, out):
    _ = ql.Tile(0, 0, 16, 8).full(0) + ql.Tile(0, 0, 16, 16).full(0)  # cannot combine


MISTAKES = [each for each in list(globals().values()) if inspect.isfunction(each)]


@pytest.mark.parametrize("function", MISTAKES, ids=lambda each: each.__name__)
def test_a_mistake_names_its_line(function):
    lines, first = inspect.getsourcelines(function)
    number, line = next(each for each in enumerate(lines, first) if "  # " in each[1])
    x, out = (QuarkTensor.zeros(32, 64, dtype="bf16", device="sim") for _ in "xo")
    with pytest.raises(quark.Error) as caught:
        ql.kernel(function)(x, out)
        quark.synchronize("sim")
    assert f"{__file__}:{number})" in str(caught.value)
    assert line.partition("  # ")[2].strip() in str(caught.value)


def test_a_kernel_cannot_run_ops():
    @ql.kernel
    def nested(x):
        QuarkTensor.zeros(1, device="sim")

    with pytest.raises(quark.InputError, match="pass it in"):
        nested(QuarkTensor.zeros(1, device="sim"))
    with pytest.raises(quark.KernelError, match="only inside a function"):
        ql.thread_index()
