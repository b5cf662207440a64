import mlx.core as mx
import numpy as np

mx.set_default_device(mx.cpu)
x = mx.array(np.array([1, 1.000000001]), mx.float64)
expected = [-1, 1]
got = mx.fast.layer_norm(x, None, None, 0.0).tolist()
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=1e-05, atol=0) else 3)
