import mlx.core as mx
import numpy as np

expected = 9999.9
got = mx.arange(0, 10000, 0.1)[99999].item()
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=1e-05, atol=0) else 3)
