"""The `llm::` ops as kernels compute them, each sound and with faults."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import layers, quantised

# Each takes the name of its fault, or of another sound way, and then the op's arguments.
KERNELS: dict[str, Callable[..., Any]] = {
    "rope": layers.rope,
    "rope_": layers.rope_in_place,
    "add_rms_norm": layers.add_rms_norm,
    "swiglu": layers.swiglu,
    "attention": layers.attention,
    "paged_attention": layers.paged_attention,
    "topk_routing": layers.topk_routing,
    "linear_cross_entropy": layers.linear_cross_entropy,
    "quantize_fp8": quantised.quantize_fp8,
    "scaled_mm": quantised.scaled_mm,
    "quantize_int4": quantised.quantize_int4,
    "linear_int4": quantised.linear_int4,
    "quantize_mxfp4": quantised.quantize_mxfp4,
    "linear_mxfp4": quantised.linear_mxfp4,
    "quantize_nvfp4": quantised.quantize_nvfp4,
    "linear_nvfp4": quantised.linear_nvfp4,
    "scaled_mm_fp4": quantised.scaled_mm_fp4,
}


@dataclass
class Variant:
    ops: list[str]
    way: str


def named(ways: dict[str, list[str]]) -> dict[str, Variant]:
    return {f"llm::{op} {way}": Variant([op], way) for op, own in ways.items() for way in own}


WRONG = named(
    {
        "rope": ["pairs halves when interleaved", "keeps positions in 16 bits"],
        "rope_": ["steps from head to head by the turned width"],
        "add_rms_norm": ["squares in the operand's dtype", "adds eps after the root"],
        "swiglu": ["gates by gelu's sigmoid"],
        "attention": ["has one key too many in a decoding window", "aligns its mask top left"],
        "paged_attention": [
            "weighs unused slots by zero",
            "takes the pages in order",
            "forgets to rescale between partitions",
        ],
        "topk_routing": ["repeats an expert among NaN", "marks a taken expert with zero"],
        "linear_cross_entropy": ["averages the means of its chunks", "stops at 65,536 classes"],
        "quantize_fp8": ["truncates", "divides zeros by zero"],
        "scaled_mm": ["keeps the first scale of each row", "scales the bias"],
        "quantize_int4": ["truncates", "swaps the codes of a byte"],
        "linear_int4": ["changes scales after 256 weights at most", "takes its zeros one too high"],
        "quantize_mxfp4": ["truncates", "rounds its exponent"],
        "linear_mxfp4": ["reads 6 as 5"],
        "quantize_nvfp4": ["divides by the scale before it is rounded"],
        "linear_nvfp4": ["has one scale for 32"],
        "scaled_mm_fp4": ["sums in bf16"],
    }
)

RIGHT = {
    "llm:: kernels that work in f32 and divide": Variant(list(KERNELS), ""),
    "llm:: kernels that round their steps and use reciprocals": Variant(list(KERNELS), "rounds"),
}
