import mlx.core as mx
import numpy as np

expected = 1
got = mx.softmax(mx.ones(4096, mx.bfloat16)).astype(mx.float32).sum().item()
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.1, atol=0) else 3)
