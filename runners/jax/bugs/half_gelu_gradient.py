import jax
import jax.numpy as jnp

got = float(jax.grad(jax.nn.gelu)(jnp.float16(300)))
print("expected 1, got", got)
raise SystemExit(0 if got == 1 else 3)
