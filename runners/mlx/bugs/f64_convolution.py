import mlx.core as mx
import numpy as np

mx.set_default_device(mx.cpu)
expected = 1.000000001
x = mx.array(np.full((1, 1, 1), expected), mx.float64)
got = mx.conv1d(x, mx.ones_like(x)).item()
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=1e-14, atol=0) else 3)
