"""How alike dumps and results are, from a sample of their elements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping

import torch
from torch import Tensor

from .graph import Shape, count
from .layouts import Layout

SAMPLE = 512
# Masks and infinities count as this, so that they drown nothing else.
LARGEST = 1e4
# What a wrong scale or offset weighs, beside a wrong pattern.
SCALE_WEIGHT = 0.25
# The distance of two tensors that have nothing in common is the root of 2.
UNRELATED = 2.0


def features(samples: Tensor) -> Tensor:
    """A vector for each row. Roots keep the few huge activations of an LLM from deciding alone."""
    x = samples.double().nan_to_num(0.0).clamp(-LARGEST, LARGEST)
    x = x.abs().sqrt().copysign(x)
    mean = x.mean(-1, keepdim=True)
    spread = (x - mean).square().mean(-1, keepdim=True).sqrt()
    size = spread.hypot(mean) + 1e-100
    pattern = (x - mean) / (spread + 1e-9 * size) / x.shape[-1] ** 0.5
    return torch.cat([pattern, SCALE_WEIGHT * size.log(), SCALE_WEIGHT * mean / size], -1)


def places(size: int) -> Tensor:
    if size <= SAMPLE:
        return torch.arange(size)
    return torch.randint(size, (SAMPLE,), generator=torch.Generator().manual_seed(size))


def places_in_result(layout: Layout, shape: Shape, sample: Tensor) -> Tensor:
    """Where a result of `shape` has the elements that a dump has at the places `sample`."""
    if layout.permute:
        digits = unravel(sample, layout.reshape)
        sample = ravel([(digits[axis], layout.reshape[axis]) for axis in layout.permute])
    if not layout.extents:
        return sample
    digits = unravel(sample, layout.part_shape(shape))
    starts = [start for start, _ in layout.extents] + [0] * len(shape)
    return ravel([(digit + start, size) for digit, start, size in zip(digits, starts, shape)])


def unravel(flat: Tensor, shape: Shape) -> list[Tensor]:
    return [flat // count(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]


def ravel(digits: list[tuple[Tensor, int]]) -> Tensor:
    flat = torch.zeros((), dtype=torch.int64)
    for digit, size in digits:
        flat = flat * size + digit
    return flat


class Samples:
    """Of some named tensors. All of one shape are held against a result at once."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.names: dict[Shape, list[str]] = defaultdict(list)
        for name, x in tensors.items():
            if x.numel() and not x.is_complex():
                self.names[tuple(x.shape)].append(name)
        self.features = {
            shape: features(torch.stack([sample(tensors[name]) for name in names]))
            for shape, names in self.names.items()
        }
        self.plans: dict[Hashable, tuple[list[Layout], Tensor]] = {}

    def drop(self, names: set[str]) -> None:
        for shape in [shape for shape, own in self.names.items() if names.issuperset(own)]:
            del self.names[shape]

    def distances(
        self, result: Tensor, kind: Hashable, choices: Callable[[Shape], list[Layout]]
    ) -> Iterator[tuple[str, float, Layout]]:
        """To each tensor that fits, in its best layout. Results of one `kind` have the same
        `choices`."""
        shape = tuple(result.shape)
        for own, names in self.names.items():
            if result.numel() % count(own) or not result.numel() or result.is_complex():
                continue
            if (key := (shape, kind, own)) not in self.plans:
                at, found = places(count(own)), choices(own)
                rows = [places_in_result(layout, shape, at) for layout in found]
                self.plans[key] = found, torch.stack(rows or [at])
            found, at = self.plans[key]
            if found:
                apart = torch.cdist(self.features[own], features(result.reshape(-1)[at]))
                # Of layouts that fit alike, the plainest wins.
                least, best = (apart + 1e-7 * torch.arange(len(found)).clamp(max=10)).min(1)
                yield from zip(names, least.tolist(), (found[one] for one in best.tolist()))


def sample(x: Tensor) -> Tensor:
    return x.reshape(-1)[places(x.numel())].double()
