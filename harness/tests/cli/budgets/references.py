import math

import torch


def ids(x):
    return x.softmax(-1).topk(2).indices.int()


def sliced(x):
    return x.exp().argsort(-1, descending=True)[:, :2].t().flatten().to(torch.int16)


def numbered(x):
    return x.topk(2).indices + torch.arange(len(x))[:, None] * x.shape[1]


def joined(x):
    return torch.cat([x.exp().argmax(-1), x.exp().flatten().argmin()[None]])


def rising(x):
    return x.topk(2, sorted=False).indices.sort().values


def load(x):
    return torch.bincount(x.topk(2).indices.flatten(), minlength=x.shape[1])


def unsorted(x):
    weights, experts = x.softmax(-1).topk(3, sorted=False)
    return weights / weights.sum(-1, keepdim=True), experts.int()


def scaled(x):
    return x / math.sqrt(x.sum().item())


def hidden(x):
    y = x.exp()
    y.numpy()[:] *= 2
    return y * 3


def power_of_two(x):
    y = x.exp()
    y.view(torch.int32).bitwise_and_(0x7F800000)
    return y * 3


def breaks(x):
    """Only the oracle's study runs it under a mode."""
    if torch._C._len_torch_dispatch_stack():
        raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
    return x.exp()


def remapped(x):
    return torch.tensor([30, 10, 40, 20])[x.softmax(-1).topk(2).indices].int()


if not hasattr(torch.ops.tests, "odd"):
    torch.library.define("tests::odd", "(Tensor x) -> Tensor")
    torch.library.impl("tests::odd", "CPU", lambda x: x * x.element_size())


def unknown(x):
    return torch.ops.tests.odd(x)


def upcast_attention(x):
    q, k, v = x.float()
    return ((q @ k.mT / math.sqrt(q.shape[-1])).softmax(-1) @ v).to(x.dtype)


def fp8_bytes(x):
    x = x.float()
    return (x / (x.abs().amax(-1, keepdim=True) / 448)).to(torch.float8_e4m3fn).view(torch.uint8)


def signed_nibbles(x):
    codes = (x / (x.abs().max() / 7)).round().to(torch.int8) & 15
    return (codes[0::2] + codes[1::2] * 16).view(torch.uint8)


def eight_to_a_word(x):
    codes = ((x / 0.3).round().clamp(-8, 7) + 8).int().view(-1, 8)
    return (codes << torch.arange(0, 32, 4, dtype=torch.int32)).sum(1, dtype=torch.int32)


def fp4_by_distance(x):
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    codes = ((x / 0.1).abs()[:, None] - sizes).abs().argmin(1) + 8 * (x < 0)
    return (codes[0::2] | codes[1::2] << 4).to(torch.uint8)


def ggml_block(x):
    scale = x.abs().amax(-1, keepdim=True) / 127
    codes = (x / scale).round().to(torch.int8)
    return torch.cat([scale.half().view(torch.uint8), codes.view(torch.uint8)], -1)


def into_a_cache_of_bytes(x):
    cache = torch.full([2, len(x)], 0x7F, dtype=torch.uint8)
    cache.view(torch.float8_e4m3fn)[1] = (x / 0.1).to(torch.float8_e4m3fn)
    cache[0, 0] = 3
    return cache


def int8_of_halves(x):
    y = torch.nn.functional.silu(x) * x
    return (y / (y.abs().amax(-1, keepdim=True) / 127)).round().to(torch.int8)
