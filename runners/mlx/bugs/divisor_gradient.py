import mlx.core as mx
import numpy as np

expected = -1e25
got = mx.grad(lambda b: mx.array(1e-25) / b)(mx.array(1e-25)).item()
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.0001, atol=0) else 3)
