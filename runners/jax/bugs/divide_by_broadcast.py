import jax.numpy as jnp

got = float((jnp.full(4, 2e38, jnp.float32) / jnp.float32(2e38))[0])
print("expected 1, got", got)
raise SystemExit(0 if got == 1 else 3)
