"""PyTorch as a runner, with a gradient of sigmoid that is a tenth too large."""

import torch
from torch.overrides import TorchFunctionMode
from twinsor_oracle.__main__ import main


class Fault(TorchFunctionMode):
    def __torch_function__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        if op is torch.ops.aten.sigmoid.default and result.requires_grad:
            return result + (result - result.detach()) / 10
        return result


with Fault():
    main()
