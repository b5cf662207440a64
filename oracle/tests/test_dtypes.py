import math

import pytest
import torch
from studied import normal, tensor
from twinsor_import import dtypes as imported
from twinsor_oracle.dtypes import BF16, DTYPES, F16, F32, FORMATS, TF32, Format, is_fp8, same
from twinsor_oracle.protocol import Role, StepKind

E4M3 = FORMATS[torch.float8_e4m3fn]


def wide(values):
    return tensor(values, torch.float64)


@pytest.mark.parametrize("dtype", DTYPES.values())
def test_each_float_has_the_format_that_pytorch_gives_it(dtype):
    assert (dtype in FORMATS) == dtype.is_floating_point
    if is_fp8(dtype):
        values = torch.arange(256, dtype=torch.uint8).view(dtype).double()
        assert FORMATS[dtype].eps == values[values > 1].min() - 1
        assert FORMATS[dtype].least == values[values > 0].min()
    elif dtype.is_floating_point:
        zero, one = tensor(0, dtype), tensor(1, dtype)
        assert FORMATS[dtype].eps == one.nextafter(one + 1).item() - 1
        assert FORMATS[dtype].least == zero.nextafter(one).item()


def test_the_importers_have_the_same_table():
    assert imported.DTYPES == DTYPES


@pytest.mark.parametrize("format", [F16, BF16, Format.of(torch.float8_e5m2, 3)])
def test_an_f32_rounds_as_pytorch_casts_it(format):
    x = normal(20000) * torch.logspace(-44, 38, 20000)
    x = torch.cat([x, tensor([math.inf, math.nan, 65519.9, 65520, 3.4e38])])
    assert same(format.round(x.double()), x.to(format.dtype).double()).all()


def test_an_f64_is_rounded_once():
    # As an f32 it is the middle between two halves, which then goes to the even one.
    assert F16.round(wide(1 + 2**-11 + 2**-40)) == 1 + 2**-10


def test_a_format_with_no_infinity_ends_at_its_largest_number():
    x = normal(5000) * torch.logspace(-4, 2, 5000)
    assert torch.equal(E4M3.round(x.double()), x.to(torch.float8_e4m3fn).double())
    assert E4M3.round(wide([460, 480, -1e9, math.inf])).tolist() == [448, 448, -448, 448]
    assert E4M3.round(wide(math.nan)).isnan()
    assert E4M3.holds(wide([448, 480, 2**-9, 2**-10])).tolist() == [True, False, True, False]
    assert E4M3.ulp(wide([0, 1, 448, 1e9])).tolist() == [2**-9, 2**-3, 32, 32]


def test_tf32_has_the_digits_of_f16_and_the_range_of_f32():
    assert TF32.holds(wide([1 + 2**-10, 1 + 2**-11, 2.0**127])).tolist() == [True, False, True]
    assert TF32.round(wide(F32.largest)) == math.inf


def test_names_are_those_of_the_protocol():
    assert Role.GRAD.of("x") == "x.grad"
    assert Role.TRUTH.of("y") == "y@truth"
    assert Role.BUDGET.of("x.grad", "tf32+flush") == "x.grad@budget:tf32+flush"
    kinds = [StepKind.of({"op": op}) for op in ("add", "my::add", "torchscript")]
    assert kinds == [StepKind.ATEN, StepKind.CUSTOM, StepKind.TORCHSCRIPT]
