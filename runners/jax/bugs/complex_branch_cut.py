import jax.numpy as jnp
import numpy as np

z = np.complex64(complex(-4, -0.0))
expected = np.sqrt(z)
got = complex(jnp.sqrt(z))
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=1e-05, atol=0) else 3)
