import jax
import numpy as np

expected = 1
got = float(jax.image.resize(np.float32([np.nan, 1, 1, 1]), [8], "linear")[-1])
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=1e-05, atol=0) else 3)
