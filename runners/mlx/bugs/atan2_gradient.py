import mlx.core as mx

got = mx.grad(lambda x: mx.arctan2(x, x))(mx.array(1e-25)).item()
print("expected 0, got", got)
raise SystemExit(0 if got == 0 else 3)
