import jax.numpy as jnp
import numpy as np

expected = 1000
got = float(jnp.std(np.float16([-1000, 1000])))
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.01, atol=0) else 3)
