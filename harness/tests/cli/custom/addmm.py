"""One in-place op of ATen's."""

import numpy as np
from twinsor_runner import serve


def addmm_(self, mat1, mat2, **scalars):
    assert scalars == {"alpha": 1, "beta": 1}
    return np.add(self, mat1 @ mat2, out=self)


serve("aten", {"addmm_": addmm_})
