import numpy as np
import pytest
import torch
from sdk_support import X, ask, request, step, talk, values
from twinsor_runner import FP8, from_fp8, to_fp8


@pytest.mark.parametrize("name", FP8)
def test_fp8_converts_as_pytorch_does(name):
    dtype, codes = getattr(torch, name), torch.arange(256, dtype=torch.uint8)
    np.testing.assert_array_equal(
        from_fp8(codes.numpy().view(FP8[name])), codes.view(dtype).float()
    )
    # Every bf16, and the f32 on either side of it.
    bits = (torch.arange(1 << 16)[:, None] * 65536 + torch.tensor([-1, 0, 1])).int()
    wide = bits.view(torch.float32)
    expected = wide.to(dtype).view(torch.uint8)
    np.testing.assert_array_equal(to_fp8(wide.numpy(), name).view("u1"), expected)
    assert from_fp8(to_fp8(2.0, name)).tolist() == 2.0


def test_a_runner_has_the_newer_dtypes_only_if_it_lists_them():
    [hello] = talk({})
    assert hello["dtypes"] == ["f64", "f32", "f16", "i64", "i32", "i16", "i8", "u8", "bool"]


def test_a_complex_number_reaches_only_a_function_that_takes_one():
    def real(self, other: float):
        return self * other

    def whole(self, other: complex):
        return self * other.imag

    data = request(step("f", self=X, other={"complex": [1.0, -2.0]}))
    dtypes = ["f32", "complex64"]
    assert values(ask({"f": whole}, data, dtypes=dtypes)) == {"y": [-2, -4, -6]}
    assert ask({"f": real}, data, dtypes=dtypes)["status"] == "unsupported"
    assert ask({"f": whole}, data)["message"] == "no complex64"
