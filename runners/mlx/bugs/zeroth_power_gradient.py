import mlx.core as mx
import numpy as np

expected = 0
got = mx.grad(lambda x: x**0)(mx.array(0.0)).item()
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
