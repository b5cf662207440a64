"""Ports of a tiny Llama: the right layers pass, and the wrong ones are named."""

import hashlib

import pytest
import torch
from mutants.ports.ports import ARITHMETICS, FAULTS, INT8, LLAMA, dumps, quantised
from mutants.ports.trial import Model


@pytest.fixture(scope="module")
def llama():
    torch.manual_seed(0)
    module, tokens = LLAMA["llama"]()
    return module, tokens, Model(module, tokens)


def port(llama, arithmetic, **faults):
    own = ARITHMETICS[arithmetic].port(llama[0])
    for layer, fault in faults.items():
        FAULTS[fault](own.layers[int(layer[1:])])
    return own


def nameless(tensors):
    """With names that give no order and no pattern away."""
    letters = str.maketrans("0123456789", "ghijklmnop")
    return {hashlib.md5(k.encode()).hexdigest().translate(letters): x for k, x in tensors.items()}


# The faintest fault that each precision's budgets must still catch.
FAINTEST = {"f32": "eps", "f16": "scale by 1.1", "bf16": "scale by 1.1", "tf32": "scale by 1.1"}
FAINTEST |= {"int4, named": "swapped weights", "fp8, named": "swapped weights"}


@pytest.mark.parametrize("name", ARITHMETICS)
def test_only_the_wrong_layer_fails(llama, name):
    arithmetic = ARITHMETICS[name]
    fault = FAINTEST.get(name, FAINTEST.get(name.split(",")[0].split()[0], "theta"))
    own = port(llama, name, l2=fault)
    weights = dict(own.named_parameters()) if arithmetic.gives_weights else None
    trial = llama[2].compare(nameless(dumps(own, llama[1])), arithmetic.declared, weights)
    assert trial.failing == ["layers.2"]
    assert len(trial.found) == 5


@pytest.mark.parametrize("fault", ["swapped weights", "no MLP", "NaN"])
def test_pairing_goes_on_past_a_gross_fault(llama, fault):
    found = dumps(port(llama, "f32", l1=fault, l3="mask"), llama[1])
    # After NaN, only the names tell the dumps apart.
    trial = llama[2].compare(found if fault == "NaN" else nameless(found))
    assert trial.failing == (["layers.1"] if fault == "NaN" else ["layers.1", "layers.3"])


def test_dumps_pair_in_any_layout_and_inside_a_module(llama):
    own, rotated = port(llama, "f32", l1="theta"), []
    for block in own.layers:
        attention = block.self_attn
        attention.attend = lambda q, k, v, attend=attention.attend: (
            rotated.append(q) or attend(q, k, v)
        )
    found = dumps(own, llama[1], is_dense=True)
    forms = [torch.flatten, lambda x: x[0].T, lambda x: x[0].unflatten(1, (-1, 16)).transpose(0, 1)]
    found = {name: forms[at % 2](x) for at, (name, x) in enumerate(found.items())}
    found["v"] = forms[2](found.pop("layers.0.self_attn.v_proj").reshape(1, -1, 32))
    found["lm_head"] = own(llama[1])[0, -1]
    for at, q in enumerate(rotated[:4]):
        # As llama.cpp has it: tokens first, and the halves of each head interleaved.
        found[f"q{at}"] = q[0].transpose(0, 1).unflatten(-1, (2, -1)).mT.flatten(-2)
    trial = llama[2].compare(nameless(found))
    assert trial.failing[0] == "layers.1.self_attn"
    assert all(layer.startswith("layers.1.self_attn") for layer in trial.failing)
    assert len(trial.found) == len(found)


def test_a_right_slice_does_not_hide_a_wrong_whole(llama):
    found = dumps(port(llama, "f32"), llama[1])
    logits = found.pop("lm_head").clone()
    found["last"] = logits[0, -1].clone()
    logits[0, :-1] = 3 * torch.randn_like(logits[0, :-1])
    assert llama[2].compare({**found, "logits": logits}).failing == ["lm_head"]


def test_a_step_that_the_model_lacks_is_no_fault(llama):
    found = dumps(port(llama, "f32"), llama[1], is_dense=True)
    found = {name: x for name, x in found.items() if name.endswith("q_proj") or "." not in name[8:]}
    found = {name: x / 4 if name.endswith("q_proj") else x for name, x in found.items()}
    trial = llama[2].compare(found)
    assert trial.failing == []
    assert len(trial.comparison.strays) == 4


def test_lower_precision_must_be_declared(llama):
    trial = llama[2].compare(dumps(port(llama, "int8, named", l2="mask"), llama[1]))
    assert len(trial.failing) == 5
    hints = dict(trial.comparison.hints(list(trial.found.values())))
    assert [one.pair.dump.name for one in hints["int8"] if one.fails] == ["layers.2"]
    assert "f16" not in hints


def test_a_weight_that_is_converted_wrongly_is_named(llama):
    weights = {}
    for name, x in llama[0].named_parameters():
        name = name.replace("layers", "blk").replace("self_attn", "attn")
        if x.dim() == 2:
            weights[f"{name}_scale"] = scale = x.detach().abs().amax(1, keepdim=True) / 127
            x = (INT8(x) / scale).round().to(torch.int8)
        weights[name] = x.detach()
    weights["blk.0.attn.q_proj.weight_scale"] *= 1.02
    weights["blk.1.attn.o_proj.weight"][5] = 0
    weights["blk.2.mlp.up_proj.weight"] = quantised(weights["blk.2.mlp.up_proj.weight"], 4)
    for name in ("weight", "weight_scale"):
        k, v = f"blk.3.attn.k_proj.{name}", f"blk.3.attn.v_proj.{name}"
        weights[k], weights[v] = weights[v], weights[k]
    matches = llama[2].compare({}, (), weights).comparison.weights.matches
    faults = {one.name: one.fault for one in matches if one.fault}
    assert len(matches) == 38
    assert faults.pop("blk.0.attn.q_proj.weight").startswith("is 1.02 times")
    assert "in 1 of its 64 rows" in faults.pop("blk.1.attn.o_proj.weight")
    assert faults.pop("blk.2.mlp.up_proj.weight").startswith("is off by")
    assert "`layers.3.self_attn.v_proj`" in faults.pop("blk.3.attn.k_proj.weight")
    assert list(faults) == ["blk.3.attn.v_proj.weight"]
