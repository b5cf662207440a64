import mlx.core as mx
from mlx import nn

got = mx.grad(lambda x: nn.losses.smooth_l1_loss(x, mx.array(0.0), 0.0))(mx.array(1.0)).item()
print("expected 1, got", got)
raise SystemExit(0 if got == 1 else 3)
