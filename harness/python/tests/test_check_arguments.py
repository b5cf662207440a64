"""Whatever a kernel takes and returns: each form passes when right, and fails when wrong."""

import collections
import dataclasses
import functools
import types

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import twinsor
from twinsor import Mismatch, assert_matches, check


def sigmoid(x):
    """Right, but not PyTorch's own bits."""
    return (1 / (1 + torch.exp(-x.double()))).to(x.dtype)


def off(x):
    return sigmoid(x) * 1.02


def both(wrap, args, kwargs=None, says="result", **settings):
    """`wrap` makes a function of the arguments from a sigmoid."""
    report = check(wrap(sigmoid), wrap(torch.sigmoid), args, kwargs, **settings)
    with pytest.raises(Mismatch) as caught:
        check(wrap(off), wrap(torch.sigmoid), args, kwargs, **settings)
    assert caught.value.report.verdict == "different"
    assert caught.value.report.differences[0]["output"] == says
    return report


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_each_float_has_its_own_budget(dtype):
    both(lambda f: f, (torch.randn(8, 33, dtype=dtype),))


def test_the_failure_names_the_place_the_size_and_the_pattern():
    def kernel(x):
        return torch.cat([x[:-3].exp(), x.new_zeros(3)])

    with pytest.raises(AssertionError) as caught:
        check(kernel, torch.exp, (torch.linspace(0, 1, 35),))
    text = str(caught.value)
    assert text.startswith("DIFFERENT kernel\n  result differs in 3 of the 35 elements of f32[35]")
    assert "worst at [32]: current 0.0, golden 2.56299" in text and "first bad: [32]" in text
    assert "only the tail" in text and "test_check_arguments.py:" in text and "\x1b" not in text


def test_the_report_tells_what_was_compared():
    x = torch.randn(64, requires_grad=True)
    assert check(torch.tanh, torch.tanh, (x,)).verdict == "exact"
    report = check(lambda x: 1 / (1 + (-x).exp()), lambda x: x.sigmoid(), (x,))
    assert (report.verdict, report.compared) == ("close", ["result", "x.grad"])
    assert report and 0 < report.used <= 1


@dataclasses.dataclass(frozen=True)
class Record:
    values: torch.Tensor
    scale: float = 2.0


Pair = collections.namedtuple("Pair", "left right")


def test_nested_arguments_and_keywords():
    def wrap(f):
        def function(record, pairs, *rest, table, space, bias=None):
            total = record.values * record.scale + pairs[0].right + rest[0] + table["a@b"][0]
            return f(total + space.x) if bias is None else None

        return function

    x = [torch.randn(40) for _ in range(5)]
    args = Record(x[0]), [Pair("text", x[1])], x[2]
    both(wrap, args, {"table": {"a@b": (x[3],)}, "space": types.SimpleNamespace(x=x[4])})


@pytest.mark.parametrize(
    ("form", "name"),
    [
        (lambda y: (None, "text", [y, y.numel()]), "result[2][0]"),
        (lambda y: {"flag": True, "a@b": {"y": y}}, "result['a%40b'].y"),
        (lambda y: Record(y), "result.values"),
        (lambda y: y.max(0), "result[0]"),
        (lambda y: y.sum().item(), "result"),
        (lambda y: y.numpy(), "result"),
    ],
)
def test_nested_results(form, name):
    both(lambda f: lambda x: form(f(x)), (torch.randn(5, 8),), says=name)


def test_containers_of_other_types_match_and_other_parts_do_not():
    x = torch.randn(5, 8)
    check(lambda x: list(x.max(0)), lambda x: x.max(0), (x,))
    check(lambda x: {"scale": 2.0, "values": x}, Record, (x,))
    check(lambda x: x.sum().item(), torch.sum, (x,))
    check(torch.sum, lambda x: x.sum().item(), (x,))
    for kernel, says in [
        (
            lambda x: (x,),
            r"returns result\[0\], but the reference returns result\[0\], result\[1\]",
        ),
        (lambda x: (x, "b"), r"`result\[1\]` is 'b', but the reference's is 'a'"),
        (lambda x: (None, "a"), r"`result\[0\]` is None, but the reference's is f32\[5, 8\]"),
        (lambda x: (x.double(), "a"), r"is f64\[5, 8\], but the golden is f32"),
        (lambda x: (x[:1], "a"), r"is f32\[1, 8\]"),
    ]:
        with pytest.raises(Mismatch, match=says):
            check(kernel, lambda x: (x, "a"), (x,))


def test_the_kernel_gets_the_callers_strides_and_aliases():
    base = torch.randn(6, 10)
    args = base.T, base[1:, ::2], base[0].expand(3, 10), base, base

    def kernel(*given):
        for own, theirs in zip(given, args):
            assert (own.stride(), own.storage_offset()) == (
                theirs.stride(),
                theirs.storage_offset(),
            )
            assert own.untyped_storage().data_ptr() == given[0].untyped_storage().data_ptr()
        assert given[3] is given[4] and given[3].data_ptr() != base.data_ptr()
        return [sigmoid(own) for own in given]

    check(kernel, lambda *given: [own.sigmoid() for own in given], args)


@pytest.mark.parametrize(
    "x",
    [
        torch.tensor(0.3),
        torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0, 1.0]),
        torch.ones(3, 3),
        torch.zeros(4),
    ],
)
def test_odd_values(x):
    both(lambda f: f, (x,))


def test_empty_tensors_and_no_tensors():
    assert check(sigmoid, torch.sigmoid, (torch.empty(0, 3),)).verdict == "exact"
    with pytest.raises(Mismatch):
        check(torch.flatten, torch.sigmoid, (torch.empty(0, 3),))
    both(lambda f: lambda count: f(torch.arange(count) / 7), (40,))


def test_indices_and_masks_stay_valid():
    table, indices, mask = torch.randn(9, 8), torch.tensor([8, 0, 3]), torch.rand(3, 8) < 0.5

    def wrap(f):
        def function(table, given, flags):
            assert torch.equal(given, indices) and torch.equal(flags, mask)
            return f(table[given])[flags]

        return function

    both(wrap, (table, indices, mask))


def test_tied_indices_may_come_in_any_order():
    x = torch.tensor([[1.0, 3.0, 3.0, 2.0, 3.0]])
    check(lambda x: 4 - x.flip(-1).topk(2).indices, lambda x: x.topk(2).indices, (x,))
    with pytest.raises(Mismatch):
        check(lambda x: torch.tensor([[1, 1]]), lambda x: x.topk(2).indices, (x,))


def test_a_reference_that_works_in_place():
    x, out = torch.randn(6, 8), torch.zeros(6, 8)
    before = x.clone()
    both(lambda f: lambda x: x.__setitem__(slice(1, None), f(x[1:])), (x,), says="x")
    both(lambda f: lambda x, out: out.copy_(f(x)), (x, out))
    assert torch.equal(x, before) and not out.any()

    def launch(x, out):
        out.copy_(sigmoid(x))

    assert check(launch, lambda x, out: torch.sigmoid(x, out=out), (x, out)).compared == ["out"]
    with pytest.raises(Mismatch, match="comes back as it was sent"):
        check(sigmoid, lambda x: x.sigmoid_(), (x,))


def test_a_reference_that_writes_to_lists_or_through_numpy():
    def kernel(rate, weights, gradients):
        for weight, gradient in zip(weights, gradients):
            weight.copy_(weight.double() - rate * gradient.double())

    def through_numpy(weights, gradients):
        for weight, gradient in zip(weights, gradients):
            weight.numpy()[:] -= 0.1 * gradient.numpy()

    options = {"weight_decay": 0, "momentum": 0, "dampening": 0, "nesterov": False}
    args = tuple([torch.randn(300), torch.randn(5, 7)] for _ in "wg")
    for reference in (
        lambda w, g: torch._foreach_add_(w, g, alpha=-0.1),
        lambda w, g: torch._fused_sgd_(
            w, g, [], lr=0.1, maximize=False, is_first_step=False, **options
        ),
        through_numpy,
    ):
        check(functools.partial(kernel, 0.1), reference, args)
        with pytest.raises(Mismatch):
            check(functools.partial(kernel, 0.1001), reference, args)


def test_complex_and_fp8_tensors():
    z, x = torch.randn(40, dtype=torch.complex64, requires_grad=True), torch.randn(16, 64)
    assert "z.grad" in check(lambda z: z * z, lambda z: z.square(), (z,)).compared
    with pytest.raises(Mismatch):
        check(lambda z: z * z.conj(), torch.square, (z,))
    both(lambda f: lambda x: (f(x.float()) * 400).to(x.dtype), (x.to(torch.float8_e4m3fn),))


def test_a_write_reaches_the_other_views_of_its_storage():
    x = torch.randn(40)
    both(lambda f: lambda a, b: a.copy_(f(a)).sum() * 0 + b, (x[:30], x[10:]))


def test_a_tensor_that_is_replaced_in_its_container():
    def wrap(f):
        def append(cache, x):
            cache["keys"] = torch.cat([cache["keys"], f(x)])

        return append

    cache = {"keys": torch.randn(3)}
    both(wrap, (cache, torch.randn(5)), says="cache.keys")
    assert len(cache["keys"]) == 3


def test_numpy_arrays_reach_the_kernel_as_they_are():
    x = np.random.default_rng(0).standard_normal((8, 6), np.float32)
    x.flags.writeable = False

    def kernel(factor, x):
        assert type(x) is np.ndarray and x.dtype == np.float32
        return factor / (1 + np.exp(-x))

    expects_numpy = lambda x: torch.from_numpy(x).sigmoid().numpy()  # noqa: E731
    for reference in (torch.sigmoid, expects_numpy, lambda x: 0.5 + 0.5 * np.tanh(0.5 * x)):
        for view in (x, x.T, x[::-1, 1::2]):
            check(functools.partial(kernel, np.float32(1)), reference, (view,))
            with pytest.raises(Mismatch):
                check(functools.partial(kernel, np.float32(1.0001)), reference, (view,))


def test_numpy_arrays_that_are_written_to():
    x = np.linspace(0, 1, 40)
    check(lambda x: np.exp(x, out=x), torch.exp_, (x,))
    with pytest.raises(Mismatch, match="this is an input"):
        check(lambda x: np.exp(x, out=x), torch.exp, (x,))
    assert x[0] == 0


class Foreign:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


def test_dlpack_arrays():
    x = torch.randn(40)
    before = x.clone()
    check(lambda own: Foreign(sigmoid(own.tensor)), torch.sigmoid, (Foreign(x),))
    for wrong in (lambda own: Foreign(off(own.tensor)), lambda own: own.tensor.sigmoid_()):
        with pytest.raises(Mismatch):
            check(wrong, torch.sigmoid, (Foreign(x),))
    assert torch.equal(x, before)


def test_another_device(other_device):
    x, w = torch.randn(6, 8).to(other_device), torch.randn(8).to(other_device)
    places = set()

    def wrap(f):
        def function(x):
            places.add((f is torch.sigmoid, x.device.type))
            return f(x * w + torch.ones(8, device=other_device))

        return function

    both(wrap, (x.requires_grad_(),))
    assert places == {(True, "cpu"), (False, other_device)}


def test_references_that_are_compiled_scripted_or_custom():
    @torch.library.custom_op("test_check::sigmoid", mutates_args=())
    def custom(x: torch.Tensor) -> torch.Tensor:
        return x.sigmoid()

    x = torch.randn(40)
    compiled = torch.compile(lambda x: x.sigmoid(), backend="aot_eager")
    compiled(x)
    for reference in (custom, compiled, torch.jit.trace(torch.sigmoid, x)):
        check(sigmoid, reference, (x,))
        with pytest.raises(Mismatch):
            check(lambda x: sigmoid(x) * 1.0001, reference, (x,))
    check(compiled, torch.sigmoid, (x,))


def test_a_reference_with_a_seed_of_its_own():
    def wrap(f):
        def function(x):
            torch.manual_seed(3)
            return F.dropout(f(x), 0.25) + torch.rand(8)

        return function

    both(wrap, (torch.randn(6, 8),))


def test_a_result_in_hand():
    x = torch.randn(6, 8, requires_grad=True)
    y = sigmoid(x)
    assert assert_matches(y, lambda x: x.sigmoid(), (x,)).compared == ["result", "x.grad"]
    assert assert_matches(y.detach().numpy(), torch.sigmoid, (x,)).compared == ["result"]
    assert_matches(y.detach(), lambda x: x.__setitem__(..., x.sigmoid()), (x.detach(),))
    for wrong in (off(x), y.detach() + (x - x.detach())):
        with pytest.raises(Mismatch):
            assert_matches(wrong, torch.sigmoid, (x,))
    assert x.grad is None
    y.sum().backward()
    with pytest.raises(ValueError, match="used up"):
        assert_matches(y, torch.sigmoid, (x,))
    assert_matches(y, torch.sigmoid, (x,), grad=False)


def test_the_settings_of_tolerance():
    x = torch.randn(16, 64)
    rough = lambda x: x.bfloat16().sigmoid().float()  # noqa: E731
    for settings in (
        {"compute": torch.bfloat16},
        {"rtol": 0.02},
        {"dtype": {"f32": {"atol": 0.01}}},
    ):
        check(rough, torch.sigmoid, (x,), **settings)
    with pytest.raises(
        Mismatch, match=r"tolerance: rtol 1e-4, atol 0e0, set by .*arguments.py:\d+"
    ):
        check(rough, torch.sigmoid, (x,), rtol=1e-4)
    with pytest.raises(Mismatch):
        check(torch.abs, torch.clone, (torch.tensor([-0.0]),), signed_zeros=True, replay=False)


def test_an_inconclusive_check_says_which_inputs_would_be_sharp():
    def wave(position):
        return (position * 0.9).sin()

    position = torch.arange(1000, 1400).bfloat16()
    with pytest.raises(twinsor.Inconclusive, match="sharp with `position` in f32, or with `pos"):
        check(wave, wave, (position,))
    assert check(wave, wave, (position.float(),)).verdict == "exact"
    assert check(wave, wave, (position,), inconclusive="no phase").verdict == "inconclusive"
