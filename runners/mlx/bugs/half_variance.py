import mlx.core as mx
import numpy as np

expected = 1000
got = mx.std(mx.array([-1000, 1000], mx.float16)).item()
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.01, atol=0) else 3)
