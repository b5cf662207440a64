"""Pairs of arrays in g/ and c/, each named after the verdict that it must get."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

random = np.random.default_rng(0)


def save(name: str, golden: ArrayLike, current: ArrayLike, dtype: str = "f4") -> None:
    np.save(f"g/{name}", np.asarray(golden).astype(dtype))
    np.save(f"c/{name}", np.asarray(current).astype(dtype))


def spoil(name: str, golden: NDArray[np.float64], dtype: str = "f4") -> None:
    """Only what `assert_close` would pass is changed."""
    is_small = abs(golden) < (4e-8 if dtype == "f8" else 4e-6)
    save(f"different_{name}_zeroed", golden, np.where(is_small, 0, golden), dtype)
    save(f"different_{name}_negated", golden, np.where(is_small, -golden, golden), dtype)


def product(name: str, rows: ArrayLike, columns: ArrayLike, size: int = 96) -> None:
    """Two right answers, of which one is summed in f32."""
    a = (random.normal(size=(size, 32)) * np.reshape(rows, (-1, 1))).astype("f4") / 6
    b = (random.normal(size=(32, size)) * np.asarray(columns)).astype("f4")
    save(f"close_{name}", a.astype("f8") @ b, a @ b)


small = random.normal(size=(40, 40)) * 1e-6
place = np.indices(small.shape)
spoil("all", small)
spoil("half", small, "f2")
spoil("double", small * 1e-6, "f8")
spoil("tiny", small * 1e-20)
spoil("outlier", np.where(place.sum(0) == 0, 1e3, small))
spoil("masked", np.where(place[1] > 1, -1e9, small))
spoil("causal", np.where(place[1] >= place[0], -1e4, small))
spoil("sparse", np.where(place.sum(0) % 20, 0, small))
spoil("row", np.where(place[0] == 7, small, small * 1e6))
spoil("column", np.where(place[1] == 7, small / 100, small * 1e6))
spoil("tail", np.concatenate([small.ravel() * 1e6, small[:4].ravel()]))
spoil("scalar", np.array(1e-6))
peaked = np.exp(random.normal(size=5000) * 6)
spoil("softmax", peaked / peaked.sum())
# Too large to be read whole.
spoil("large", np.resize(np.where(place[1] > 1, -1e9, small), (110_000, 40)))
save("different_percent", small, small * 1.01)
save("different_from_zero", small * 0, small)
save("different_overflow", [65504, 1], [np.inf, 1], "f2")
save("different_large_values", small * 1e6, small * 1e6 + 2e-5)

for power in (0, 3, 6, 20):
    product(f"product_{power}", 10.0**-power, 1)
product("rows", np.resize([1, 1e-6, 1e-6], 96), 1)
product("columns", 1, np.resize([1, 1e-6, 1e-6], 96))
product("large", 1e-6, 1, 2100)
save("close_softmax", peaked / peaked.sum(), peaked / peaked.sum() * (1 + 1e-5))
save("close_identity", np.eye(40), np.eye(40) + small / 100)
save("close_cancelled", [1, 2, 3e-8, -1], [1, 2, -6e-8, -1])
save("close_real", small * 1e6 + 1e-2j * small, small * 1e6 - 2e-2j * small, "c8")
