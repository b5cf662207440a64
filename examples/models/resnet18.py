"""An image classifier: twinsor import model examples/models/resnet18.py:resnet18"""

from __future__ import annotations

import timm  # type: ignore[import-not-found, unused-ignore]
import torch
from torch import Tensor, nn


def resnet18() -> tuple[nn.Module, Tensor]:
    # A small image, since a golden costs some forty runs in f64.
    image = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True), image
