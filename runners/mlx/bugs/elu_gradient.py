import mlx.core as mx
import numpy as np
from mlx import nn

expected = 1
got = mx.grad(nn.elu)(mx.array(100.0)).item()
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
