"""The runner for MLX: its default device, inputs with their strides, and `mx.vjp`."""
