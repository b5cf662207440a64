"""What kind of rounding the ops of an exported model have.

The oracle's rules are for the calls that PyTorch takes these apart into. Any op that is not listed
here counts as a formula of a few steps.
"""

from __future__ import annotations


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These hand on every element of their operand, if their result has as many.
REARRANGEMENTS = names("""
    reshape view _unsafe_view flatten unflatten squeeze unsqueeze transpose permute t movedim
    swapaxes contiguous clone alias detach to _to_copy dropout feature_dropout expand slice
    narrow select cat concat stack repeat""")

# These round nothing.
MOVES = REARRANGEMENTS | names("""
    embedding index index_select gather split split_with_sizes chunk unbind expand_as view_as
    reshape_as type_as repeat_interleave tile roll flip pad constant_pad_nd unfold im2col copy
    pixel_shuffle pixel_unshuffle slice_scatter select_scatter index_copy tril triu
    zeros ones full empty zeros_like ones_like full_like new_zeros new_ones new_full arange""")

SELECTIONS = names("""
    neg abs relu relu6 hardtanh where masked_fill clamp clamp_min clamp_max maximum minimum max min
    amax amin max_pool1d max_pool2d max_pool3d topk sort round floor ceil trunc sign""")

ROUNDED_ONCE = names("add sub rsub mul div pow square sqrt rsqrt reciprocal exp log sin cos tanh")

SUMS = names("sum mean cumsum avg_pool1d avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d")

# Their steps share a statistic along a row.
NORMS = names("""
    layer_norm native_layer_norm rms_norm group_norm native_group_norm instance_norm softmax
    _softmax _safe_softmax log_softmax _log_softmax var std norm linalg_vector_norm""")

# The arguments that hold the two factors.
PRODUCTS = {
    "linear": ("input", "weight"),
    "matmul": ("self", "other"),
    "mm": ("self", "mat2"),
    "bmm": ("self", "mat2"),
    "addmm": ("mat1", "mat2"),
    "baddbmm": ("batch1", "batch2"),
    **dict.fromkeys(
        names("""convolution conv1d conv2d conv3d
            conv_transpose1d conv_transpose2d conv_transpose3d"""),
        ("input", "weight"),
    ),
}

ATTENTION = "scaled_dot_product_attention"
