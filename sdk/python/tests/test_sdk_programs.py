"""Tensors, results, writes, gradients, timing, and the status of each kind of failure."""

import numpy as np
import pytest
import torch
from sdk_support import X, ask, request, step, talk, values
from twinsor_runner import Input, Rejected, Unsupported, Updated, from_bf16, to_bf16

TIMING = {"threads": 1, "warmup": 0, "duration": 1e9, "max_runs": 3}
BACKWARD = {"seeds": {"y": "x"}, "wrt": ["x"]}
DOUBLE = {"f": lambda self: self * 2}


@pytest.mark.parametrize("upload", [Input.view, Input.contiguous])
@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (([2, 2], [1, 3], 1), [[1, 4], [2, 5]]),
        (([2, 2], [0, 2], 0), [[0, 2], [0, 2]]),
        (([], [], 4), 4),
        (([2, 0], [1, 1], 99), [[], []]),
    ],
)
def test_views(upload, view, expected):
    data = request(x=range(6), view=view, outputs=["x"])
    assert values(ask({}, data, upload=upload)) == {"x": expected}


def test_a_view_keeps_its_strides_and_a_copy_is_row_major():
    x = Input("x", "f32", (2, 2), (1, 2), 0, np.arange(4, dtype="f4"))
    assert (x.view().strides, x.contiguous().strides) == ((4, 8), (8, 4))
    assert not np.shares_memory(x.contiguous(), x.storage)


def test_bf16_converts_as_pytorch_does():
    upper = np.arange(1 << 16, dtype=np.uint32) << 16
    wide = np.concatenate([upper | low for low in (0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF)])
    wide = wide.view(np.float32)
    expected = torch.from_numpy(wide).bfloat16().float().numpy()
    np.testing.assert_array_equal(from_bf16(to_bf16(wide)), expected)
    assert from_bf16(to_bf16(1.5)).tolist() == 1.5


def test_bf16_is_declined_unless_it_is_listed():
    data = request(step("f", self=X), x=[0x3FC0], dtype="bf16")
    assert ask(DOUBLE, data)["message"] == "no bf16"
    assert ask(DOUBLE, data, dtypes=["bf16"])["status"] == "error"
    ops = {"f": lambda self: to_bf16(from_bf16(self) * 2)}
    assert values(ask(ops, data, dtypes=["bf16"])) == {"y": [0x4040]}


def test_results_are_flattened_and_numbers_become_tensors():
    names = ["a", "b", "c", "d", "undefined"]
    ops = {"f": lambda: ([np.float32(1), 2], 2.5, True, None)}
    tensors = ask(ops, request(step("f", names), outputs=names[:4]))["tensors"]
    assert [str(tensor.dtype) for tensor in tensors.values()] == [
        "float32",
        "int64",
        "float64",
        "bool",
    ]
    assert [tensor.tolist() for tensor in tensors.values()] == [1, 2, 2.5, True]


@pytest.mark.parametrize(
    ("returned", "message"),
    [(None, "returned None"), ((1, 2), "2 results, not 1"), (np.zeros(1, "m8[s]"), "timedelta64")],
)
def test_a_result_that_cannot_be_one_is_an_error(returned, message):
    reply = ask({"f": lambda: returned}, request(step("f")))
    assert reply["status"] == "error" and message in reply["message"]


def write(result, target):
    return step("add_", [result], mutates=["x"], self={"tensor": target})


def functional(self):
    new = self + 1
    return Updated(new, self=new)


@pytest.mark.parametrize("add_", [lambda self: np.add(self, 1, out=self), functional])
def test_writes_reach_every_name_of_the_tensor(add_):
    data = request(write("a", "x"), write("b", "a"), outputs=["a", "b", "x"])
    assert values(ask({"add_": add_}, data)) == {name: [3, 4, 5] for name in "abx"}


def test_an_update_through_a_view_is_declined():
    data = request(step("f", ["v"], self=X), write("y", "v"))
    reply = ask({"f": lambda self: self[:], "add_": functional}, data)
    assert reply["status"] == "unsupported" and "writes to `x`" in reply["message"]


def fail(error):
    def function(*_):
        raise error

    return function


class ShapeError(TypeError):
    pass


@pytest.mark.parametrize(
    ("function", "status"),
    [
        (fail(Rejected("no")), "rejected"),
        (lambda: np.ones(2) + np.ones(3), "rejected"),
        (lambda: np.ones(2)[5], "rejected"),
        (fail(ShapeError()), "rejected"),
        (fail(Unsupported("no")), "unsupported"),
        (fail(NotImplementedError()), "unsupported"),
        (fail(RecursionError()), "error"),
        (lambda: np.ones(2).shape[1], "error"),
        (lambda: [a for a, _ in [np.ones(2).shape]], "error"),
        (lambda: np.onez(2), "error"),
        (lambda: np.ones(2, 3, 4, 5, 6), "error"),
        (lambda: {}["key"], "error"),
    ],
)
def test_only_the_librarys_refusals_are_rejections(function, status):
    rejects = (ValueError, IndexError, RuntimeError, ShapeError)
    assert ask({"f": function}, request(step("f")), rejects=rejects)["status"] == status


def test_nothing_is_a_rejection_unasked_or_outside_an_op(capsys):
    broken, data = fail(ValueError("bug")), request(step("f", self=X))
    assert ask({"f": lambda self: broken()}, data)["message"] == "ValueError: bug"
    assert "Traceback" in capsys.readouterr().err
    for hook in ("upload", "download"):
        assert ask(DOUBLE, data, rejects=ValueError, **{hook: broken})["status"] == "error"
    assert ask(DOUBLE, data, upload=fail(Rejected("no")))["status"] == "error"


@pytest.mark.parametrize("rejects", [Exception, TypeError, (ValueError, KeyError)])
def test_a_class_that_bugs_raise_cannot_stand_for_rejection(rejects):
    with pytest.raises(ValueError, match="a bug in the runner"):
        talk({}, rejects=rejects)


def test_gradients_are_omitted_without_a_hook_or_when_it_declines():
    data = request(step("f", self=X), backward=BACKWARD, outputs=["y", "x.grad"])
    for hook, reason in [(None, "no gradients"), (fail(Unsupported("not f")), "not f")]:
        reply = ask(DOUBLE, data, gradients=hook)
        assert values(reply) == {"y": [2, 4, 6]}
        assert reply["omitted"] == [{"name": "x.grad", "reason": reason}]
    unseeded = request(step("f", self=X), backward={**BACKWARD, "seeds": {}})
    assert ask(DOUBLE, unseeded)["status"] == "unsupported"


@pytest.mark.parametrize("fields", [{}, {"kind": "bench", "timing": TIMING}])
def test_the_hook_runs_the_steps_on_its_own_leaves(fields):
    def differences(forward, leaves, seeds):
        return [(forward(leaves[0] + 1)[0] - forward(*leaves)[0]) * seeds[0]]

    data = request(step("f", self=X), backward=BACKWARD, outputs=["y", "x.grad"], **fields)
    ops = {"f": lambda self: 5 * self + 1}
    assert values(ask(ops, data, gradients=differences)) == {
        "y": [6, 11, 16],
        "x.grad": [5, 10, 15],
    }
    assert values(ask(ops, data, gradients=lambda *_: [None]))["x.grad"] == [0, 0, 0]
    assert ask(ops, data, gradients=lambda *_: [])["status"] == "error"


def test_each_timed_run_starts_afresh_and_is_waited_for():
    waits, ops = [], {"add_": lambda self: np.add(self, 1, out=self)}
    reply = ask(ops, request(write("y", "x"), kind="bench", timing=TIMING), wait=waits.append)
    assert values(reply) == {"y": [2, 3, 4]} and len(reply["seconds"]) == 3
    assert [len(tensors) for tensors in waits] == [1, 2] * 4


def test_half_a_program_is_not_timed():
    data = request(step("f", self=X), backward=BACKWARD, kind="bench", timing=TIMING)
    assert ask(DOUBLE, data)["status"] == "unsupported"
