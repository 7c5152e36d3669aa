"""Launches that read a transposed copy of an argument, and those that must not."""

import ml_dtypes
import muntin as mt
import numpy as np
import pytest

WIDTH = 32


@mt.kernel
def repeat_row(x: mt.Tensor, y: mt.Tensor, shift: int):
    i, batch = mt.block_idx.x, mt.block_idx.y
    for turn in range(y.shape[0]):
        for j in range(0, x.shape[2], WIDTH):
            row = x[batch, i, j + shift : j + shift + WIDTH]
            y[turn, batch, i, j : j + WIDTH] = row.load(fill=1)


@mt.jit
def repeat_rows(x: mt.Tensor, y: mt.Tensor, shift: int):
    repeat_row(x, y, shift).launch(grid=(x.shape[1], x.shape[0]))


def transposed(*shape, dtype=np.float32):
    values = np.random.default_rng(0).integers(0, 2 if dtype == np.bool_ else 100, shape[::-1])
    return values.astype(dtype).T


def copies(function, *arguments):
    launches = function.compile(*arguments).explain().partition("this call launches:")[2]
    assert launches
    return "transpose x" in launches


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.int64, np.bool_])
def test_a_copy_gives_the_same_elements_and_padding(dtype):
    batch_first = transposed(3, 37, 101, dtype=dtype)
    for x in (batch_first, batch_first.mT.copy().mT[::-1, :, ::-1]):
        y = np.zeros((2, *x.shape), dtype)
        assert copies(repeat_rows, x, y, 0)
        for shift in (0, -5, 40):
            repeat_rows(x, y, shift)
            padded = np.pad(x, ((0, 0), (0, 0), (5, 40)), constant_values=1)
            assert (y == padded[..., 5 + shift : 106 + shift]).all()


def test_only_what_is_read_twice_and_is_of_a_middling_size_is_copied():
    def is_copied(turns, *shape):
        x = np.empty(shape[::-1], np.float32).T
        return copies(repeat_rows, x, np.empty((turns, *shape), np.float32), 0)

    assert is_copied(2, 4, 64, 64)
    assert not is_copied(1, 4, 64, 64)
    assert not is_copied(2, 4, 8, 64)
    assert not is_copied(2, 4, 2048, 1024)


@mt.kernel
def double_row_twice(x: mt.Tensor, y: mt.Tensor):
    i = mt.block_idx.x
    for _ in range(2):
        for j in range(0, x.shape[1], WIDTH):
            y[i, j : j + WIDTH] = 2 * x[i, j : j + WIDTH].load(fill=0.0)


@mt.jit(in_place={"y": "x"})
def double_twice(x: mt.Tensor, y: mt.Tensor):
    double_row_twice(x, y).launch(grid=x.shape[0])


@mt.jit
def double_itself_twice(x: mt.Tensor):
    double_row_twice(x, x).launch(grid=x.shape[0])


def test_a_kernel_sees_its_own_writes():
    x = transposed(70, 90)
    before, y = x.copy(), np.empty_like(x)
    assert copies(double_twice, x, y)
    double_twice(x, y)
    assert (y == 2 * before).all()
    double_twice(x, x)
    assert (x == 4 * before).all()
    double_itself_twice(x)
    assert (x == 16 * before).all()


@mt.kernel
def read_between_columns(x: mt.Tensor, y: mt.Tensor):
    view = mt.make_tensor(x.iterator, mt.make_layout((x.stride[1], WIDTH), stride=x.stride))
    for turn in range(y.shape[0]):
        y[turn, mt.block_idx.x, :WIDTH] = view[mt.block_idx.x, :].load()


@mt.jit
def read_gaps(x: mt.Tensor, y: mt.Tensor):
    read_between_columns(x, y).launch(grid=x.stride[1])


def test_what_lies_between_an_arguments_elements_is_not_lost():
    memory = transposed(200, WIDTH + 1)
    y = np.zeros((4, 200, WIDTH), np.float32)
    read_gaps(memory[:150], y)
    assert (y == memory[:, :WIDTH]).all()
