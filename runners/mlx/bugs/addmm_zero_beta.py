import mlx.core as mx
import numpy as np

c = mx.array([[np.nan]])
expected = mx.addmm(c, mx.zeros((1, 1)), mx.zeros((1, 1)), beta=0).item()
got = mx.addmm(c, mx.zeros((1, 0)), mx.zeros((0, 1)), beta=0).item()
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
