import jax.numpy as jnp
import numpy as np

expected = 2.0**-88
got = float(jnp.exp2(jnp.bfloat16(-88)))
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.05, atol=0) else 3)
