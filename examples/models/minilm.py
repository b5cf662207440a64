"""A sentence encoder: twinsor import model examples/models/minilm.py:minilm"""

from __future__ import annotations

from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer  # type: ignore[import-not-found, unused-ignore]

NAME = "sentence-transformers/all-MiniLM-L6-v2"


def minilm() -> tuple[nn.Module, dict[str, Tensor]]:
    # Two lengths, so that the mask has something to hide.
    sentences = ["Does my backend compute what PyTorch computes?", "If not, where?"]
    inputs = AutoTokenizer.from_pretrained(NAME)(sentences, padding=True, return_tensors="pt")
    return AutoModel.from_pretrained(NAME), dict(inputs)
