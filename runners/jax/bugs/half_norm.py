import jax.numpy as jnp
import numpy as np

expected = 500
got = float(jnp.linalg.vector_norm(np.float16([300, 400])))
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.01, atol=0) else 3)
