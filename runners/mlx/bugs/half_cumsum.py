import mlx.core as mx
import numpy as np

expected = 1024
got = mx.cumsum(mx.ones(1024, mx.bfloat16))[-1].item()
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.01, atol=0) else 3)
