import jax
import jax.numpy as jnp
import numpy as np

z, step = -2 + 1j, 1e-6
expected = (np.arccosh(z + step) - np.arccosh(z - step)) / (2 * step)
got = complex(jax.grad(jnp.arccosh, holomorphic=True)(jnp.complex64(z)))
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.0001, atol=0) else 3)
