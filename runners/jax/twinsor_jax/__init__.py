"""The runner for JAX: each op under `jax.jit` with 64-bit types on, and `jax.vjp`."""
