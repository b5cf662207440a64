"""A golden is used again only for the same calls on the same bytes."""

import pytest
import torch
from twinsor import Mismatch, _reference, _session, check


@pytest.fixture
def studies(monkeypatch):
    # Those that an earlier run of these tests has kept would spare a study.
    monkeypatch.setattr(_session, "current", None)
    found, study = [], _reference.study
    monkeypatch.setattr(_reference, "study", lambda *args: found.append(1) or study(*args))
    return found


def test_any_change_to_what_a_reference_does_or_reads_makes_another(studies):
    x, weight, options = torch.randn(7, 9), torch.randn(9), {"factor": 2.0, "op": torch.sin}

    def reference(x):
        return options["op"](x * weight) * options["factor"]

    def is_studied(**settings):
        studies.clear()
        check(reference, reference, (x,), **settings)
        return bool(studies)

    assert is_studied() and not is_studied()
    for change in (
        lambda: x.data[0].add_(1),
        lambda: weight.data[0].add_(1),
        lambda: options.update(factor=3.0),
        lambda: options.update(op=torch.cos),
        x.requires_grad_,
    ):
        change()
        assert is_studied() and not is_studied()
    assert is_studied(compute="bf16")
    with pytest.raises(Mismatch):
        check(lambda x: reference(x) * 1.001, reference, (x,))


def test_a_reference_that_branches_on_a_computed_number_is_not_kept(studies):
    def reference(x):
        return x.sin() if x.sum().item() > 0 else x.cos()

    x = torch.rand(11)
    for count in (1, 2):
        check(reference, reference, (x,))
        assert len(studies) == count
