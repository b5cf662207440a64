import mlx.core as mx
import numpy as np

expected = np.exp(88.5)
got = mx.exp(mx.array(88.5)).item()
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=1e-05, atol=0) else 3)
