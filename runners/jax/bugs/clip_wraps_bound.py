import jax.numpy as jnp
import numpy as np

expected = 100
got = int(jnp.clip(jnp.int8(100), max=300))
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
