import mlx.core as mx
import numpy as np
from mlx import nn

x = mx.array(np.arange(4096, dtype=np.float32).reshape(-1, 1))
expected = np.zeros((4096, 1))
got = np.array(nn.log_softmax(x))
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
