import jax
import numpy as np

expected = [-1, 1]
got = jax.nn.standardize(np.float32([10000, 10001]))
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.01, atol=0) else 3)
