import mlx.core as mx
import numpy as np


def larger(x):
    return mx.zeros(1).at[mx.array([0, 0])].maximum(mx.stack([x, x]))[0]


expected = 1
got = mx.grad(larger)(mx.array(1.0)).item()
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
