import mlx.core as mx
import numpy as np

x, indices = mx.array(np.zeros((0, 2), np.float32)), mx.zeros(0, mx.int64)
expected = x.shape
try:
    got = mx.grad(lambda x: mx.take(x, indices, 0).sum())(x).shape
except ValueError as error:
    got = error
print("expected", expected, "got", got)
raise SystemExit(0 if got == expected else 3)
