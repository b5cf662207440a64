"""Gradients, and modules with their parameters and buffers."""

import copy

import pytest
import torch
from torch import nn
from twinsor import Mismatch, check


class Scaled(torch.autograd.Function):
    """Its gradient is off by a factor."""

    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.factor, None


def wrong_outputs(*args, **settings):
    with pytest.raises(Mismatch) as caught:
        check(*args, **settings)
    return [one["output"] for one in caught.value.report.differences]


def product(a, b):
    return a @ b


def test_gradients_are_checked_for_the_arguments_that_require_them():
    a, b = torch.randn(5, 9), torch.randn(9, 4, requires_grad=True)
    kernel = lambda a, b: Scaled.apply(a, 2.0) @ Scaled.apply(b, 1.001)  # noqa: E731
    assert wrong_outputs(kernel, product, (a, b)) == ["b.grad"]
    assert check(kernel, product, (a, b), grad=False).compared == ["result"]
    for context in (torch.no_grad, torch.inference_mode):
        with context():
            assert check(kernel, product, (a.clone(), b)).compared == ["result"]
    assert b.grad is None


def test_one_tensor_in_two_places_has_one_gradient():
    x = torch.randn(6, 6, requires_grad=True)
    assert check(torch.mm, product, (x, x)).compared == ["result", "a.grad"]


def test_an_argument_that_is_no_leaf_may_be_written_to():
    x = torch.randn(40, requires_grad=True) * 2
    check(lambda x: x.copy_(x.double().tanh()), lambda x: x.tanh_(), (x,))
    kernel = lambda x: x.copy_(Scaled.apply(x, 1.01).tanh())  # noqa: E731
    assert wrong_outputs(kernel, lambda x: x.tanh_(), (x,)) == ["x.grad"]


def test_a_backward_pass_that_writes_to_its_gradient_or_raises():
    class Careless(Scaled):
        @staticmethod
        def backward(ctx, grad):
            return grad.mul_(ctx.factor), None

    x = torch.randn(40, requires_grad=True)
    with pytest.raises(Mismatch, match="gradient that it was given written to"):
        check(lambda x: Careless.apply(x + x.detach(), 2.0), lambda x: x * 2, (x,))
    with pytest.raises(Mismatch, match="backward pass raises TypeError"):
        check(lambda x: Scaled.apply(x, None), torch.clone, (x,))


class Linear(nn.Linear):
    factor = 1.0

    def forward(self, x):
        return x @ Scaled.apply(self.weight, self.factor).T + self.bias


def twins():
    kernel, reference = Linear(9, 4), nn.Linear(9, 4)
    kernel.load_state_dict(reference.state_dict())
    return kernel, reference


@pytest.mark.parametrize("requires_grad", [False, True])
def test_the_gradients_of_parameters(requires_grad):
    (kernel, reference), x = twins(), torch.randn(5, 9, requires_grad=requires_grad)
    assert check(kernel, reference, (x,)).compared[-2:] == ["self.weight.grad", "self.bias.grad"]
    kernel.factor = 1.001
    for own in (kernel, kernel.forward, torch.compile(kernel, backend="eager")):
        assert wrong_outputs(own, reference, (x,)) == ["self.weight.grad"]
    assert all(own.grad is None for own in (*kernel.parameters(), *reference.parameters()))


def test_a_module_for_inference_needs_no_backward_pass_until_an_argument_asks():
    (kernel, reference), x = twins(), torch.randn(5, 9)
    kernel.forward = lambda x: x @ kernel.weight.detach().T + kernel.bias
    assert check(kernel, reference, (x,)).compared == ["result"]
    assert wrong_outputs(kernel, reference, (x.requires_grad_(),)) == ["self.weight.grad"]


def test_modules_with_other_weights_are_pointed_out():
    with pytest.raises(Mismatch, match=r"different values in `self\.weight`"):
        check(Linear(9, 4), nn.Linear(9, 4), (torch.randn(5, 9),))


def test_a_function_may_use_the_references_weights_or_copies():
    module, x = nn.Linear(9, 4), torch.randn(5, 9, requires_grad=True)
    weight, bias = module.weight.detach().clone(), module.bias.detach().clone()
    assert len(check(lambda x: x @ weight.T + bias, module, (x,)).compared) == 2
    kernel = lambda x: x @ Scaled.apply(module.weight, 2.0).T + module.bias  # noqa: E731
    assert wrong_outputs(kernel, module, (x,)) == ["self.weight.grad"]


def test_buffers_are_compared_and_put_back():
    reference, x = nn.BatchNorm1d(6), torch.randn(20, 6)
    kernel, before = copy.deepcopy(reference), copy.deepcopy(reference.state_dict())
    assert "self.running_var" in check(kernel, reference, (x,)).compared
    check(reference, reference, (x,))
    check(lambda m, x: m(x), lambda m, x: m(x), (reference, x))
    assert check(lambda x: reference(x), lambda x: reference(x), (x,)).warnings
    kernel.momentum = 0.11
    assert wrong_outputs(kernel, reference, (x,)) == ["self.running_mean", "self.running_var"]
    for module in (kernel, reference):
        assert all(torch.equal(own, before[key]) for key, own in module.state_dict().items())


def test_a_module_that_changes_its_weights_is_refused_and_mended():
    (kernel, reference), x = twins(), torch.randn(5, 9)
    kernel.forward = lambda x: (reference(x), kernel.bias.zero_())[0]
    with torch.no_grad():
        assert wrong_outputs(kernel, reference, (x,)) == ["self.bias"]
    assert torch.equal(kernel.bias, reference.bias)


def test_a_module_that_fills_a_cache_when_first_called():
    class Wave(nn.Module):
        def __init__(self):
            super().__init__()
            self.length = 0
            self.register_buffer("table", torch.empty(0))

        def forward(self, x):
            if self.length < len(x):
                self.length, self.table = len(x), torch.arange(len(x)).cos()
            return x * self.table

    check(Wave(), Wave(), (torch.randn(40),))
    check(lambda x: x * torch.arange(40).cos(), Wave(), (torch.randn(40),))


def test_whole_layers():
    for module, x in [
        (nn.LSTM(4, 3), torch.randn(3, 2, 4)),
        (nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0).eval(), torch.randn(5, 2, 8)),
    ]:
        with torch.no_grad():
            check(copy.deepcopy(module), module, (x,))


def test_a_module_on_another_device(other_device):
    kernel, reference = (own.to(other_device) for own in twins())
    x = torch.randn(5, 9).to(other_device)
    assert "self.weight.grad" in check(kernel, reference, (x,)).compared
    kernel.factor = 1.001
    assert wrong_outputs(kernel, reference, (x,)) == ["self.weight.grad"]
