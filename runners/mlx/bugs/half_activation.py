import mlx.core as mx
from mlx import nn

got = [f(mx.array(40000, mx.float16)).item() for f in (nn.hardswish, nn.gelu)]
print("expected 40000 from both, got", got)
raise SystemExit(0 if got == [40000, 40000] else 3)
