import mlx.core as mx
import numpy as np

x = mx.array(np.ones(3, np.float32))
print("expected a ValueError", flush=True)
try:
    mx.eval(x[0:3:0])
except ValueError:
    raise SystemExit(0) from None
raise SystemExit(3)
