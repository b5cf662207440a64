import jax.numpy as jnp
import numpy as np

x = np.ones(4096, np.float32)
x[-1] = np.nan
expected = np.nan
got = float(jnp.max(x))
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
