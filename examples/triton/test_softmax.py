"""A softmax with one program for each row. The bug counts the padding of a row as zeros."""

from functools import partial

import pytest
import torch
import twinsor

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def softmax_rows(x, y, length, BLOCK: tl.constexpr, PADDING: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * length + columns, columns < length
    row = tl.load(x + places, mask=inside, other=PADDING)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + places, weights / tl.sum(weights, 0), mask=inside)


def softmax(x, padding=-float("inf")):
    x = x.contiguous()
    y, (rows, length) = torch.empty_like(x), x.shape
    softmax_rows[(rows,)](x, y, length, triton.next_power_of_2(length), padding)
    return y


def reference(x):
    return x.softmax(-1)


def test_softmax(device):
    twinsor.check(softmax, reference, (torch.randn(4, 8191, device=device),), stress="layouts")


def test_softmax_with_zeros_for_padding(device):
    x, wrong = torch.randn(4, 8191, device=device), partial(softmax, padding=0.0)
    # Each weight is tiny, and only 0.007% too small.
    torch.testing.assert_close(wrong(x), reference(x))
    with pytest.raises(twinsor.Mismatch, match=r"result (differs|drifts)"):
        twinsor.check(wrong, reference, (x,))
