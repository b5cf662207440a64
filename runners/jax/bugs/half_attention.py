import jax
import numpy as np

x = np.ones((1, 2, 1, 2), np.float16)
expected = jax.nn.dot_product_attention(x, x, x).tolist()
try:
    got = jax.jit(jax.nn.dot_product_attention)(x, x, x).tolist()
except ValueError as error:
    got = error
print("expected", expected, "got", got)
raise SystemExit(0 if got == expected else 3)
