"""For each hint that names a cause, the wrong variants that have this cause in some case.

`*` in a name matches anything. Add a variant only if its fault is what the hint says.
"""

from __future__ import annotations

CAUSES = {
    "poison": ["layout: exp ignores the offset", "layout: * ignores the row stride"],
    "unwritten": [
        "tail: sum writes 65,535 results",
        "tail: relu stops at 65,536",
        # It takes the padding index -1 for the last row, and leaves that zero.
        "gradient: embedding's gradient overwrites",
        "out: * ignores its *",
        "cross_entropy: the partial last block gets no softmax gradient",
    ],
    "flushed": [
        "special value: mul flushes subnormals",
        "fp8: subnormals are *",
        "fp8: e8m0's first code is read as zero",
    ],
    "rounding": [
        "precision: matmul in TF32",
        "precision: * in f32*",
        "precision: matmul rounds its products to f16",
        "precision: sigmoid through f16",
        "precision: softmax keeps its exponentials in bf16",
        "precision: layer_norm's mean in f16",
        "gradient: tanh's gradient from an f16 result",
        "a large f32 product rounds its operands to bf16",
        "fp8: the scales are rounded to bf16",
        "complex: mm rounds its operands to f16",
    ],
    "conjugate": ["complex: * conjugate*", "complex: sqrt ignores the sign of a zero"],
    "parts": ["complex: add loses a small part"],
    "saturates": ["fp8: e4m3fn saturates at 240", "fp8: e5m2 saturates", "fp8: the cast truncates"],
    "overflow to NaN": ["fp8: e4m3fn overflows to NaN"],
    "truncated": ["fp8: the cast truncates", "llm::quantize_* truncates"],
    "rounded away": ["fp8: ties go away from zero"],
    "signed": ["unsigned: * as signed", "unsigned: a float goes through i64"],
    "input unwritten": [
        "out: * copy of a view",
        "out: cat ignores its offset",
        "out: mm lets an old NaN through",
        "random: * copy of a view",
    ],
    "input written": [
        "layout: exp writes to its input",
        "out: *",
        "in place: *",
        "random: uniform_ fills the gaps",
        "llm::rope_ *",
    ],
    "not random": ["random: *"],
}
