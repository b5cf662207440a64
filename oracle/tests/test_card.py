"""What `pytorch` answers on a card. The CPU plays the card, and fails as a card would."""

import struct

import pytest
import torch
from twinsor_oracle import card
from twinsor_oracle.answer import answer
from twinsor_oracle.program import Program

ASSERT = "CUDA error: device-side assert triggered"


@pytest.fixture(autouse=True)
def on_a_card(monkeypatch):
    monkeypatch.setattr(card, "is_card", lambda device: True)
    monkeypatch.setattr(card, "synchronize", lambda device: None)


def ask(op, overload, args, integers):
    """One call on the floats `x` = [1, 2, 3] and the integers `i`."""

    def header(name, dtype, length, size):
        view = {"shape": [length], "strides": [1], "offset": 0}
        return {"name": name, "dtype": dtype, "bytes": length * size, **view}

    args = {key: {"tensor": value} if value in ("x", "i") else value for key, value in args.items()}
    request = {
        "id": 1,
        "kind": "ops",
        "inputs": [header("x", "f32", 3, 4), header("i", "i64", len(integers), 8)],
        "steps": [{"op": op, "overload": overload, "args": args, "results": ["y"]}],
        "outputs": ["y"],
    }
    payload = struct.pack(f"<3f{len(integers)}q", 1, 2, 3, *integers)
    return answer(request, payload, torch.device("cpu"))


@pytest.mark.parametrize(
    ("op", "overload", "args", "integers", "cause"),
    [
        ("index_select", "default", {"self": "x", "dim": 0, "index": "i"}, [3], "out of range"),
        ("remainder", "Tensor", {"self": "i", "other": "i"}, [2, 0], "ZeroDivisionError"),
    ],
)
def test_a_bad_index_or_divisor_is_declined(op, overload, args, integers, cause):
    reply, _ = ask(op, overload, args, integers)
    assert reply["status"] == "unsupported"
    assert reply["message"].startswith("not run on the card") and cause in reply["message"]


def test_a_write_is_not_done_twice():
    _, data = ask("add_", "Tensor", {"self": "x", "other": "i"}, [10])
    assert [own.tolist() for own in data] == [[11, 12, 13]]


def test_the_card_itself_checks_the_shapes_of_floats():
    assert ask("view", "default", {"self": "x", "size": [2]}, [0])[0]["status"] == "rejected"


def failing(monkeypatch, message):
    def fail(*_):
        raise RuntimeError(message)

    monkeypatch.setattr(Program, "run", fail)
    return ask("neg", "default", {"self": "x"}, [0])[0]["status"]


@pytest.mark.parametrize(
    ("message", "status"),
    [
        (ASSERT, "error"),
        ("CUDA out of memory. Tried to allocate 2.00 GiB", "error"),
        ("CUDA error: operation not supported", "error"),
        ("CUDA driver error: invalid argument", "error"),
        ("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", "error"),
        ("GET was unable to find an engine to execute this computation", "error"),
        ("\"addmm_cuda\" not implemented for 'Long'", "unsupported"),
        ("Sort currently does not support bool dtype on CUDA.", "unsupported"),
        ("tensor has too many (>25) dims", "unsupported"),
        ("Expected all tensors to be on the same device", "unsupported"),
        ("mat1 and mat2 shapes cannot be multiplied", "rejected"),
    ],
)
def test_a_failure_of_the_card_is_no_rejection(monkeypatch, message, status):
    assert failing(monkeypatch, message) == status


def test_whatever_is_raised_on_a_lost_card_is_an_error(monkeypatch):
    def synchronize(device):
        raise RuntimeError(ASSERT)

    monkeypatch.setattr(card, "synchronize", synchronize)
    assert failing(monkeypatch, "numel: integer multiplication overflow") == "error"
