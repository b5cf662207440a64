import jax
import jax.numpy as jnp
import numpy as np

expected = np.exp(-7)
got = float(jax.grad(jax.nn.elu)(jnp.bfloat16(-7)))
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.1, atol=0) else 3)
