import pytest
import torch
from studied import Studied, normal, tensor
from twinsor_oracle.budget.study import study
from twinsor_oracle.dtypes import FORMATS, parts

E4M3 = torch.float8_e4m3fn
SIGNED = [E4M3, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]


@pytest.mark.parametrize("dtype", SIGNED)
def test_any_rounding_on_the_way_to_fp8_passes_in_a_large_tensor_and_a_truncation_fails(dtype):
    x, scale = normal(300_000, dtype=torch.bfloat16), tensor([0.0371], torch.bfloat16)
    found = Studied(lambda x, scale: (x / scale).to(dtype), x, scale)
    for answer in (x.float() / scale, x * (1 / scale.float()), x / scale):
        assert found.passes(answer.to(dtype))
    cut = FORMATS[dtype].cut(x.float() / scale).to(dtype)
    assert found.passing(cut).float().mean() < 0.7


def test_a_later_step_reads_the_code_and_not_what_was_rounded():
    found = Studied(lambda x: (x / 3).to(E4M3).float() * 3, tensor([3.1, 3.1875]))
    assert found.passes([3, 3]) and found.passes([3, 3.375])
    assert not found.passing([3.1, 3])[0] and not found.passing([2.8125, 3])[0]


def test_at_the_edge_of_an_overflow_the_middle_is_that_edge():
    found = Studied(lambda x: (x / 3).to(torch.float8_e4m3fnuz), tensor([744, -744, 730, 800]))
    assert found.truth[:3].tolist() == [248, -248, 240]
    assert found.budget.tolist() == [8, 8, 0, 0]


def budget(function, *inputs):
    """Of each part."""

    def start(_):
        return lambda: {"y": function(*inputs)}

    criteria = study(start, start(None)(), [""])
    assert not criteria.flags
    return parts(criteria.tensors["y@budget"])


def test_only_an_op_that_mixes_the_parts_errs_by_the_modulus():
    z = torch.complex(normal(9).abs() + 1, normal(9, seed=1) * 1e-9)
    assert budget(lambda z: (z * 0.3 + z).sum(), z)[1] < 1e-14
    assert 1e-7 < budget(lambda z: z[0] * z[1], z)[1] < 1e-4
    assert budget(torch.exp, z).max() < 1e-3


def test_a_conjugate_or_negated_view_of_a_computed_value_has_its_truth():
    z = torch.complex(normal(9), normal(9, seed=1))
    found = Studied(lambda z: z.exp().conj().imag * 2, z)
    right = -2 * z.cdouble().exp().imag
    assert found.passes(right) and not found.passing(-right).any()
