"""Resampling, grid sampling and padding: kernels with a fault, and sound ones."""

from __future__ import annotations

import itertools
import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .kernels import Formula, Variant, floats, raw, working

aten = torch.ops.aten
LINEAR = "upsample_linear1d upsample_bilinear2d upsample_trilinear3d"
EXACT = "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d"
GRID = "grid_sampler_2d grid_sampler_3d"


def cubic(gap: Tensor, a: float = -0.75) -> Tensor:
    """Keys's filter."""
    d = gap.abs()
    near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)
    return torch.where(d <= 1, near, far * (d < 2))


def triangle(gap: Tensor) -> Tensor:
    return (1 - gap.abs()).clamp(min=0)


def step_of(length: int, count: int, corners: bool, scale: float | None) -> float:
    if corners:
        return (length - 1) / (count - 1) if count > 1 else 0
    return 1 / scale if scale else length / count


def resampler(names: str, taps: Formula, step: Formula = step_of) -> Variant:
    """`taps` gives the positions and the weights of each result along one axis."""

    def kernel(x: Tensor, size: list[int], corners: bool, *scales: float | None) -> Tensor:
        for axis, (count, scale) in enumerate(zip(size, [*scales, None, None, None]), 2):
            length, at = x.shape[axis], torch.arange(count, dtype=x.dtype).unsqueeze(1)
            positions, weights = taps(at, step(length, count, corners, scale), length, corners)
            terms = x.movedim(axis, -1)[..., positions.long().clamp(0, length - 1)] * weights
            x = terms.where(weights != 0, 0).sum(-1).movedim(-1, axis)
        return x.contiguous()

    return floats(names, kernel)


def linear_taps(at: Tensor, step: float, length: int, corners: bool) -> Any:
    place = at * step if corners else ((at + 0.5) * step - 0.5).clamp(min=0)
    positions = place.floor() + torch.arange(2)
    return positions, triangle(place - positions)


def cubic_taps(
    at: Tensor, step: float, length: int, corners: bool, a: float = -0.75, least: float = -1
) -> Any:
    place = at * step if corners else ((at + 0.5) * step - 0.5).clamp(min=least)
    positions = place.floor() + torch.arange(-1, 3)
    return positions, cubic(place - positions, a)


def smooth_taps(
    at: Tensor, step: float, length: int, _: bool, shape: Formula, is_normalised: bool = True
) -> Any:
    positions = torch.arange(length).expand(len(at), -1)
    if len(at) == length:
        return positions, torch.eye(length, dtype=at.dtype)
    weights = shape((positions + 0.5 - (at + 0.5) * step) / max(step, 1))
    return positions, weights / (weights.sum(1, keepdim=True) if is_normalised else max(step, 1))


def lost_at_one(names: str, is_lost: Formula) -> Variant:
    """NaN where `is_lost(length, count)` for some axis with corners aligned, as from 0 / 0."""

    def kernel(x: Tensor, size: list[int], corners: bool, *_: Any) -> Any:
        if not corners or not any(map(is_lost, x.shape[2:], size)):
            return NotImplemented
        return x.new_full([*x.shape[:2], *size], math.nan)

    return floats(names, kernel)


def nearest_exact(x: Tensor, size: list[int], *scales: float | None, shift: int = 1) -> Tensor:
    """In integers, where no scale is given."""
    for axis, (count, scale) in enumerate(zip(size, [*scales, None, None, None]), 2):
        doubled, length = 2 * torch.arange(count) + shift, x.shape[axis]
        at = (doubled.double() / (2 * scale)).long() if scale else doubled * length // (2 * count)
        x = x.index_select(axis, at.clamp(max=length - 1))
    return x.contiguous()


def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: int,
    outside: int,
    corners: bool,
    nearest: Formula = torch.round,
    turns: float = math.inf,
    a: float = -0.75,
) -> Tensor:
    """Tap by tap. It follows only so many `turns` of a reflection."""

    def inside(place: Tensor, length: int) -> Tensor:
        start, span = (0, length - 1) if corners else (-0.5, length)
        if outside == 2 and span:
            phase = (place - start).abs().clamp(max=2 * span * turns) % (2 * span)
            place = span - (span - phase).abs() + start
        return place.clamp(0, length - 1) if outside else place

    def taps(coordinate: Tensor, length: int) -> list[tuple[Tensor, Tensor]]:
        half = (coordinate + 1) / 2
        place = half * (length - 1) if corners else half * length - 0.5
        if mode == 2:
            around = [place.floor() + tap for tap in range(-1, 3)]
            return [(inside(at, length), cubic(place - at, a)) for at in around]
        place = inside(place, length)
        if mode == 1:
            return [(nearest(place), torch.ones_like(place))]
        return [(place.floor() + tap, triangle(place - place.floor() - tap)) for tap in (0, 1)]

    plane, total = x.shape[2:], x.new_zeros([*grid.shape[:-1], x.shape[1]])
    sample = torch.arange(len(x)).view(-1, *[1] * len(plane))
    for corner in itertools.product(*map(taps, grid.flip(-1).unbind(-1), plane)):
        kept = [at.clamp(0, length - 1) for (at, _), length in zip(corner, plane)]
        is_inside = torch.stack([own == at for own, (at, _) in zip(kept, corner)]).all(0)
        value = x.movedim(1, -1)[(sample, *(at.long() for at in kept))]
        weight = torch.stack([weight for _, weight in corner]).prod(0)
        total = total + (value * weight.unsqueeze(-1)).where(is_inside.unsqueeze(-1), 0)
    return total.movedim(-1, 1).contiguous()


def zero_times_a_pixel(x: Tensor, grid: Tensor, mode: int, outside: int, corners: bool) -> Tensor:
    """A tap outside reads the nearest pixel, with a weight of zero."""
    y = grid_sample(x, grid, mode, outside, corners)
    return y if outside else y + 0 * grid_sample(x, grid, mode, 1, corners)


def steeper_bicubic(*args: Any) -> Any:
    to_input, to_grid = aten.grid_sampler_2d_backward(*args)
    return (to_input, to_grid * 1.001) if args[3] == 2 else NotImplemented


def symmetric(x: Tensor, widths: list[int]) -> Tensor:
    """A reflection that repeats the edge, as NumPy's `symmetric` does."""
    for axis, before, after in zip(range(-1, -4, -1), widths[::2], widths[1::2]):
        length = x.shape[axis]
        at = torch.arange(-before, length + after) % (2 * length)
        x = x.index_select(axis, at.minimum(2 * length - 1 - at))
    return x


def unpadded_gradient(grad: Tensor, x: Tensor, widths: list[int]) -> Tensor:
    return torch.nn.functional.pad(working(grad), [-width for width in widths]).to(grad.dtype)


WRONG = {
    "degenerate size: linear upsampling of one element is NaN": lost_at_one(
        "upsample_linear1d", lambda length, count: length == 1 < count
    ),
    "degenerate size: trilinear upsampling to one element is NaN": lost_at_one(
        "upsample_trilinear3d", lambda length, count: count == 1 < length
    ),
    "degenerate size: bicubic upsampling of one element is NaN": lost_at_one(
        "upsample_bicubic2d", lambda length, count: length == 1 < count
    ),
    "degenerate size: a grid's reflection in one element is NaN": floats(
        "grid_sampler_2d",
        lambda x, grid, *how: (
            grid_sample(x, grid, *how) * math.nan
            if how[1:] == (2, True) and 1 in x.shape[2:]
            else NotImplemented
        ),
    ),
    "sampling: bicubic has the coefficient -0.5": resampler(
        "upsample_bicubic2d", partial(cubic_taps, a=-0.5)
    ),
    "sampling: bicubic clamps its place at zero": resampler(
        "upsample_bicubic2d", partial(cubic_taps, least=0)
    ),
    "sampling: bicubic ignores a given scale": resampler(
        "upsample_bicubic2d", cubic_taps, lambda a, b, corners, _: step_of(a, b, corners, None)
    ),
    "sampling: antialiased bicubic has the coefficient -0.75": resampler(
        "_upsample_bicubic2d_aa", partial(smooth_taps, shape=cubic)
    ),
    "sampling: antialiasing loses the weights past the edge": resampler(
        "_upsample_bilinear2d_aa", partial(smooth_taps, shape=triangle, is_normalised=False)
    ),
    "sampling: nearest-exact is nearest": raw(EXACT, partial(nearest_exact, shift=0)),
    "sampling: a grid's corners are always aligned": floats(
        "grid_sampler_2d",
        lambda x, grid, mode, outside, _: grid_sample(x, grid, mode, outside, True),
    ),
    "sampling: a grid's nearest ties go up": floats(
        "grid_sampler_2d", partial(grid_sample, nearest=lambda place: (place + 0.5).floor())
    ),
    "sampling: a grid is reflected once": floats("grid_sampler_2d", partial(grid_sample, turns=1)),
    "sampling: a grid's cubic coefficient is 0.1% off": floats(
        "grid_sampler_2d", partial(grid_sample, a=-0.75075)
    ),
    "sampling: a grid's cubic slope is 0.1% off": raw(
        "grid_sampler_2d_backward", steeper_bicubic, "grid_sampler_2d"
    ),
    "sampling: outside a grid, zero times a pixel": floats("grid_sampler_2d", zero_times_a_pixel),
    "sampling: a volume's grid is read as z, y, x": floats(
        "grid_sampler_3d", lambda x, grid, *how: grid_sample(x, grid.flip(-1), *how)
    ),
    "padding: a volume's reflection repeats the edge": raw("reflection_pad3d", symmetric),
    "padding: replicated edges get no gradient from their copies": raw(
        "replication_pad2d_backward", unpadded_gradient, "replication_pad2d"
    ),
}

RIGHT = {
    "sampling: linear with its places in f32": resampler(LINEAR, linear_taps),
    "sampling: bicubic by powers of the distance": resampler("upsample_bicubic2d", cubic_taps),
    "sampling: antialiased linear by dense weights": resampler(
        "_upsample_bilinear2d_aa", partial(smooth_taps, shape=triangle)
    ),
    "sampling: antialiased bicubic by dense weights": resampler(
        "_upsample_bicubic2d_aa", partial(smooth_taps, shape=partial(cubic, a=-0.5))
    ),
    "sampling: a grid tap by tap": floats(GRID, grid_sample),
}
