import mlx.core as mx
import numpy as np

try:
    got = mx.reshape(mx.array(np.ones(6, np.float32)), (-2, -3)).shape
except ValueError:
    raise SystemExit(0) from None
print("expected a ValueError, got the shape", got)
raise SystemExit(3)
