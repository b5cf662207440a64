import mlx.core as mx
from mlx import nn

got = mx.grad(lambda x: 2 * nn.silu(x))(mx.array(-65000, mx.float16)).item()
print("expected 0, got", got)
raise SystemExit(0 if got == 0 else 3)
