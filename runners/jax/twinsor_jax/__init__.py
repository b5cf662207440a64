"""The runner for JAX: eager calls with 64-bit types on, and gradients from `jax.vjp`."""
