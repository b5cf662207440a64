import mlx.core as mx
import numpy as np

z = mx.array(np.complex64([1 + 2j, 3 - 1j]))
expected = mx.grad(lambda z: mx.real(z[0] * z[1]))(z).tolist()
got = mx.grad(lambda z: mx.real(mx.cumprod(z)[1]))(z).tolist()
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=1e-05, atol=0) else 3)
