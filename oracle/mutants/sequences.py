"""Fourier transforms and recurrent layers: kernels with a fault, and sound ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .kernels import Formula, Variant, working

FOURIER = "fft_fft fft_ifft fft_rfft fft_irfft fft_fftn fft_rfftn _fft_r2c _fft_c2c _fft_c2r"


def conjugate(x: Tensor) -> Tensor:
    """Below autograd, no op reads the flag that `conj` sets."""
    return torch.complex(x.real, -x.imag)


def turns(counts: Tensor, period: int, like: Tensor, is_reduced: bool = True) -> Tensor:
    """`exp(-2 pi i counts / period)`. Unless `is_reduced`, large angles are rounded first."""
    counts = (counts % period).double() if is_reduced else counts.to(like.real.dtype)
    return torch.exp(-2j * math.pi / period * counts).to(like.dtype)


def by_matrix(x: Tensor, is_reduced: bool = True) -> Tensor:
    at = torch.arange(x.shape[-1])
    if len(at) > 4096:
        return torch.as_tensor(torch.fft.fft(x))
    return x @ turns(at.outer(at), len(at), x, is_reduced)


def by_halves(x: Tensor) -> Tensor:
    """Cooley and Tukey's method for the factors of two, and Bluestein's for the rest."""
    length = x.shape[-1]
    if length % 2:
        return x if length == 1 else bluestein(x)
    even, odd = by_halves(x.unflatten(-1, (-1, 2)).mT).unbind(-2)
    odd = odd * turns(torch.arange(length // 2), length, x)
    return torch.cat([even + odd, even - odd], -1)


def bluestein(x: Tensor, is_reduced: bool = True) -> Tensor:
    length = x.shape[-1]
    chirp, size = (
        turns(torch.arange(length) ** 2, 2 * length, x, is_reduced),
        2 << length.bit_length(),
    )
    taps = conjugate(torch.cat([chirp, chirp.new_zeros(size - 2 * length + 1), chirp[1:].flip(0)]))
    spectrum = torch.fft.fft(x * chirp, size) * torch.fft.fft(taps)
    return torch.as_tensor(torch.fft.ifft(spectrum)[..., :length] * chirp)


def padded(x: Tensor) -> Tensor:
    length = x.shape[-1]
    return torch.as_tensor(torch.fft.fft(x, 1 << (length - 1).bit_length())[..., :length])


def fourier(
    forward: Formula = by_halves,
    divisor: Formula = lambda count, norm: count ** (norm / 2),
    mirrored: Callable[[int], int] = lambda length: (length - 1) // 2,
) -> Variant:
    """`forward` transforms the last axis. A real result has `mirrored` bins twice."""

    def c2c(x: Tensor, dims: list[int], norm: int, is_forward: bool) -> Tensor:
        y = x if is_forward else conjugate(x)
        for dim in dims:
            y = forward(y.movedim(dim, -1)).movedim(-1, dim)
        y = y / divisor(math.prod(x.shape[dim] for dim in dims), norm)
        return (y if is_forward else conjugate(y)).contiguous()

    def r2c(x: Tensor, dims: list[int], norm: int, is_halved: bool) -> Tensor:
        y, length = c2c(x + 0j, dims, norm, True), x.shape[dims[-1]]
        return y.narrow(dims[-1], 0, length // 2 + 1).contiguous() if is_halved else y

    def c2r(x: Tensor, dims: list[int], norm: int, length: int) -> Tensor:
        half = c2c(x, dims[:-1], norm, False).movedim(dims[-1], -1)[..., : length // 2 + 1]
        whole, count = half.new_zeros([*half.shape[:-1], length]), mirrored(length)
        whole[..., : half.shape[-1]] = half
        whole[..., length - count :] = conjugate(half[..., 1 : count + 1].flip(-1))
        return c2c(whole, [-1], norm, False).real.movedim(-1, dims[-1]).contiguous()

    return Variant({"_fft_c2c": c2c, "_fft_r2c": r2c, "_fft_c2r": c2r}, FOURIER.split())


@dataclass
class Cells:
    """A recurrent layer as a loop over cells, with the gradient that follows."""

    sigmoid: Formula = lambda x: torch.tanh(x / 2) / 2 + 0.5
    # What a step makes of the cell state that it is handed.
    carry: Formula = lambda c: c
    gate_order: str = "ifgo"
    resets_before_product: bool = False
    # Whether the results of the second direction are put back in the order of the input.
    restores_order: bool = True

    def lstm(self, x: Tensor, state: list[Tensor], w: Tensor, u: Tensor, *rest: Tensor) -> Any:
        sums = torch.cat([x, state[0]], 1) @ torch.cat([w, u], 1).T + sum(rest[: len(rest) & 2])
        gate = dict(zip(self.gate_order, sums.tensor_split(4, 1)))
        c = (
            self.sigmoid(gate["f"]) * self.carry(state[1])
            + self.sigmoid(gate["i"]) * gate["g"].tanh()
        )
        h = self.sigmoid(gate["o"]) * c.tanh()
        return [h @ rest[-1].T if len(rest) % 2 else h, c]

    def gru(self, x: Tensor, state: list[Tensor], w: Tensor, u: Tensor, *biases: Tensor) -> Any:
        h, (b, d) = state[0], biases or (0, 0)
        given, carried = (x @ w.T + b).tensor_split(3, 1), (h @ u.T + d).tensor_split(3, 1)
        reset, keep = (self.sigmoid(given[at] + carried[at]) for at in (0, 1))
        early = ((reset * h) @ u.T + d).tensor_split(3, 1)[2]
        new = (given[2] + (early if self.resets_before_product else reset * carried[2])).tanh()
        return [(1 - keep) * new + keep * h]

    def layers(self, cell: Formula, **args: Any) -> Any:
        if "data" in args:
            return NotImplemented
        axis, directions = int(args["batch_first"]), 1 + args["bidirectional"]
        x = working(args["input"]).transpose(0, axis)
        first = args["hx"] if isinstance(args["hx"], list) else [args["hx"]]
        each, last = len(args["params"]) // len(first[0]), []
        for layer in range(args["num_layers"]):
            sides = []
            for at in range(layer * directions, (layer + 1) * directions):
                state, steps = [working(part[at]) for part in first], []
                for row in x.flip(0) if at % directions else x:
                    state = cell(row, state, *map(working, args["params"][at * each :][:each]))
                    steps.append(state[0])
                is_flipped = at % directions and self.restores_order
                sides.append(torch.stack(steps[::-1] if is_flipped else steps))
                last.append(state)
            x = torch.cat(sides, 2)
        results = [x.transpose(0, axis), *(torch.stack(parts) for parts in zip(*last))]
        return tuple(part.to(args["input"].dtype) for part in results)

    def variant(self, op: str) -> Variant:
        return Variant({op: partial(self.layers, getattr(self, op))}, [op], is_above_autograd=True)


WRONG = {
    "FFT: the length is padded to a power of two": fourier(padded),
    "FFT: large angles are rounded in a matrix": fourier(partial(by_matrix, is_reduced=False)),
    "FFT: large angles are rounded in a chirp": fourier(
        lambda x: bluestein(x, is_reduced=False) if x.shape[-1] % 2 else by_halves(x)
    ),
    "FFT: ortho divides by the length": fourier(divisor=lambda count, norm: count if norm else 1),
    "FFT: an odd real result takes its last bin once": fourier(
        mirrored=lambda length: max(length // 2 - 1, 0)
    ),
    "recurrent: no gradient flows back through the cell state": Cells(
        carry=lambda c: c if c.grad_fn is None or "Select" in c.grad_fn.name() else c.detach()
    ).variant("lstm"),
    "recurrent: the gates are in ONNX's order": Cells(gate_order="iofg").variant("lstm"),
    "recurrent: the cell state is clipped": Cells(carry=lambda c: c.clamp(-50, 50)).variant("lstm"),
    "recurrent: a gate's exponential overflows": Cells(
        sigmoid=lambda x: x.exp() / (1 + x.exp())
    ).variant("lstm"),
    "recurrent: a GRU resets before its product": Cells(resets_before_product=True).variant("gru"),
    "recurrent: the second direction stays reversed": Cells(restores_order=False).variant("gru"),
}

RIGHT = {
    "FFT: as a matrix product": fourier(by_matrix),
    "FFT: by halves and chirps": fourier(),
    "FFT: all by chirps": fourier(bluestein),
    "recurrent: an LSTM by cells, with one product": Cells().variant("lstm"),
    "recurrent: a GRU by cells": Cells().variant("gru"),
}
