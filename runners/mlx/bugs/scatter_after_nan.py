import math

import mlx.core as mx

got = mx.array([1.0]).at[mx.array([0, 0])].minimum(mx.array([math.nan, 3.0])).item()
print("expected nan or 1, got", got)
raise SystemExit(0 if math.isnan(got) or got == 1 else 3)
