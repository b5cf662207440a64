"""A model that is studied in pieces gets the budgets of its whole run."""

import pytest
import torch
from studied import Studied, normal
from twinsor_oracle.budget.failures import Unmeasurable
from twinsor_oracle.budget.relay import Relay
from twinsor_oracle.budget.study import study


def in_pieces(pieces, x, arithmetic=""):
    """The criteria of the last piece."""
    relay = Relay()
    for number, piece in enumerate(pieces):

        def start(_, piece=piece, x=x, number=number):
            own = x.clone()
            relay.receive({f"y{number - 1}": own})
            return lambda: {f"y{number}": piece(own)}

        relay.begin(number, [f"y{number}"])
        x = piece(x)
        criteria = study(start, {f"y{number}": x}, sorted({"", arithmetic}), False, relay)
    return {name.partition("@")[2]: tensor for name, tensor in criteria.tensors.items()}


@pytest.mark.parametrize(
    ("dtype", "arithmetic"), [(torch.float32, ""), (torch.float16, ""), (torch.float32, "tf32")]
)
def test_the_rounding_of_earlier_pieces_widens_the_budgets_of_later_ones(dtype, arithmetic):
    x, weight = normal(16, 32, dtype=dtype), normal(32, 32, dtype=dtype, seed=1)
    # The first has one call that rounds, the second none, and the last magnifies their errors.
    pieces = [lambda x: x @ weight, torch.neg, lambda x: (x * 4).sin()]
    whole = Studied(lambda x: pieces[2](pieces[1](pieces[0](x))), x, arithmetic=arithmetic)
    found = in_pieces(pieces, x, arithmetic)
    budget = found[f"budget:{arithmetic}".rstrip(":")].double()
    is_narrow = arithmetic or dtype == torch.float16
    expected = whole.budget.maximum(whole.budget.mean(-1, True)) if is_narrow else whole.budget
    assert 0.9 < (budget / expected).median() < 1.1
    assert torch.allclose(found["truth"], whole.truth, rtol=0, atol=1e-12)
    alone = Studied(pieces[2], -(x @ weight))
    assert (budget / alone.budget).median() > 3


def test_a_flat_tail_gets_the_room_of_its_row_but_a_stale_buffer_still_fails():
    x, weight = normal(8, 32, dtype=torch.bfloat16), normal(32, 64, dtype=torch.bfloat16, seed=1)
    found = in_pieces([lambda x: x @ weight, torch.nn.functional.gelu], x)
    truth, budget = found["truth"], found["budget"]
    in_tail = (truth < 0) & (truth > -1e-4)
    assert in_tail.any() and (budget[in_tail] > 1e-3).all()
    stale = truth.roll(1, 0)
    assert ((stale - truth).abs() > budget).float().mean() > 0.5


def test_what_is_unspecified_stays_unchecked_in_later_pieces():
    x = torch.tensor([1e30, 1.0, 2.0])
    found = in_pieces([lambda x: x.int().float(), torch.neg, torch.exp], x)
    assert found["budget"].isinf().tolist() == [True, False, False]


def test_a_piece_is_not_studied_without_those_before_it():
    with pytest.raises(Unmeasurable, match="lost the earlier pieces"):
        Relay().begin(1, [])
