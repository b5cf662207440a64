"""References for the tests, sound and faulty."""

import sys

import numpy as np
import torch

# Cases that follow must not notice these.
torch.set_grad_enabled(False)
torch.set_default_dtype(torch.float64)


def layer(x, weight):
    module = torch.nn.Linear(3, 2, bias=False)
    return torch.func.functional_call(module, {"weight": weight.float()}, x.float()).tanh()


def same(x):
    return x


def maybe(x, *, both):
    return x.exp(), x.size(0), x.sin() if both else None


def two(x):
    return x + 1, x + 2


def nothing(x):
    x + 1


def array(x):
    return x.numpy()


def through_numpy(x):
    return torch.from_numpy(x.numpy() * 2)


def writes(x):
    return x.mul_(2)


def misspelled(x):
    return x.expp()


def refuses(x):
    raise ValueError("no")


def exits(x):
    sys.exit(0)


def noisy(x):
    return torch.dropout(x, 0.5, True)


def noisy_in_numpy(x):
    return x * np.random.default_rng().random()


def needs_more(x, eps):
    return x + eps


def swapped(b, a):
    return a - b
