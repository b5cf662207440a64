"""From the replays of one result to its budgets, and to the limits of its typical error and drift.

These are the parts of a golden that the judge takes. The factors are margins over the replays:
`oracle/mutants/ports` measures the room that they leave right ports and wrong ones.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from twinsor_oracle.dtypes import Format

# An element's budget, in its sigmas, which a few replays give only roughly.
ELEMENT = 16.0
# What an element's variance gains for standing out, since its neighbours then say little of it.
OUTLIER = 3.0
# The typical error of the whole and of a row, in that of the replays.
WHOLE, ROW = 1.5, 2.2
# What each gains for the share by which it varies between replays, where few roundings decide it.
UNEVEN = 4.0
# The drift, in that of the replays, and in the typical error, for rounding that leans to one side.
DRIFT, LEAN = 8.0, 0.25
# No element is surer than this share of a rounding of its row's typical size: formulas cancel.
FLOOR = 0.25
LEAST_ROW = 32
# The judge multiplies a stored limit of the typical error by this.
JUDGES_MARGIN = 1.2
NO_LIMIT = 1e30


class Limits(NamedTuple):
    budget: Tensor
    # For the whole and then for each row, as in a golden: 0, the typical error, the drift, 0.
    table: Tensor | None

    def share(self, current: Tensor, expected: Tensor) -> float:
        """The most that `current` uses of any limit. The judge finds about the same."""
        is_same = (current == expected) | (current.isnan() & expected.isnan())
        u = ((current - expected) / self.budget).masked_fill_(is_same | self.budget.isinf(), 0)
        shares = [u.abs().max()] if u.numel() else []
        if self.table is not None:
            limits = self.table.to(u.dtype)
            shares.append(u.square().mean().sqrt() / (JUDGES_MARGIN * limits[0, 1]))
            shares.append(
                drift(u, (expected / self.budget).nan_to_num(0, 0, 0)).abs() / limits[0, 2]
            )
            if len(limits) > 1:
                rows = u.square().mean(-1).sqrt().flatten()
                shares.append((rows / (JUDGES_MARGIN * limits[1:, 1])).max())
        return max((float(own.nan_to_num(torch.inf, torch.inf)) for own in shares), default=0.0)


def drift(u: Tensor, truth: Tensor) -> Tensor:
    truth = truth.double().clamp(-1e30, 1e30)
    return (u * truth).sum() / truth.square().sum().clamp(min=1e-300)


def limits(expected: Tensor, replays: list[Tensor], format: Format) -> Limits:
    if not expected.is_floating_point() or not expected.numel():
        # Where rounding decides an index or a count, any will do.
        is_open = torch.stack([own != expected for own in replays]).any(0)
        return Limits(torch.zeros(expected.shape).masked_fill_(is_open, torch.inf), None)
    length = expected.shape[-1] if expected.dim() else 1
    truth = expected.reshape(-1, length).double()
    is_plain = truth.abs() < 1e30
    errors = [(own.reshape(truth.shape) - truth).where(is_plain, 0) for own in replays]
    is_open = ~torch.stack([own.isfinite() for own in errors]).all(0)
    errors = [own.masked_fill_(is_open, 0) for own in errors]
    variance = sum((own.square() for own in errors), torch.zeros(())) / len(errors)

    # Half of each element's variance is what its row and its column lead one to expect.
    rows = variance.mean(1, keepdim=True)
    columns = (variance / rows.clamp(min=1e-300)).mean(0) if len(truth) >= 4 else 1.0
    truth = truth.where(is_plain, 0)
    floor = (FLOOR * format.sigma) ** 2 * truth.square().mean(1, keepdim=True)
    usual, own_rounding = rows * columns, (format.sigma * truth).square() / 2
    variance = (variance + usual) / 2 + OUTLIER * (variance - 2 * usual).relu()
    budget = ELEMENT * (variance.maximum(own_rounding) + floor).sqrt().clamp(min=1e-30)

    errors = [own.div_(budget) for own in errors]
    squares = torch.stack([own.square().mean(1) for own in errors])
    least = (floor / budget.square()).mean(1)
    squares += least
    whole = typical(squares.mean(1, keepdim=True), WHOLE)
    truth /= budget
    drifts = torch.stack([drift(own, truth) for own in errors]).square().mean().sqrt()
    lean = LEAN * (squares.mean() / truth.square().mean().clamp(min=1e-300)).sqrt()
    has_rows = length >= LEAST_ROW and len(truth) > 1
    table = torch.zeros(1 + has_rows * len(truth), 4, dtype=torch.float64)
    table[0, 1], table[0, 2] = whole[0], (DRIFT * drifts + lean).clamp(1e-30, NO_LIMIT)
    if has_rows:
        table[1:, 1], table[1:, 2] = typical(squares, ROW), NO_LIMIT
    budget = budget.masked_fill_(is_open, torch.inf).reshape(expected.shape).float()
    return Limits(budget, table if expected.numel() >= LEAST_ROW else None)


def typical(squares: Tensor, margin: float) -> Tensor:
    """`squares` has the mean square error of each replay in each group."""
    sizes = squares.sqrt()
    size = squares.mean(0).sqrt().clamp(min=1e-30)
    uneven = sizes.std(0) / size
    uneven = uneven.maximum(uneven.square().mean().sqrt())
    return size * margin * (1 + UNEVEN * uneven) / JUDGES_MARGIN
