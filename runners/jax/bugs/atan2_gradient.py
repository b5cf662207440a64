import jax
import jax.numpy as jnp

got = float(jax.grad(lambda x: jnp.arctan2(x, x))(jnp.float32(1e-25)))
print("expected 0, got", got)
raise SystemExit(0 if got == 0 else 3)
