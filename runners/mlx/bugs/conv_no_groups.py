import mlx.core as mx
import numpy as np

x = mx.array(np.ones((1, 1, 1, 1), np.float32))
print("expected a ValueError", flush=True)
try:
    mx.eval(mx.conv2d(x, x, groups=0))
except ValueError:
    raise SystemExit(0) from None
raise SystemExit(3)
