"""The points of a sparse table, as an array that xarray can label and write."""

from typing import Any

import numpy as np
import sparse as pydata_sparse
from scipy import sparse

from bayes_alpha._util.memory import require_memory


class SparsePoints(pydata_sparse.COO):
    """A COO array that turns dense when asked to, as by `to_netcdf`, provided that it fits in memory."""

    def __array__(self, dtype: Any = None, **options: Any) -> np.ndarray:
        remedy = "Save them with scipy.sparse.save_npz(path, ba.to_frame(result, alpha))."
        require_memory(self.size * self.dtype.itemsize, "A dense copy of these points", remedy)
        return np.asarray(self.todense(), dtype)


def sparse_points(blocks: list[sparse.csr_array], shape: tuple[int, ...]) -> SparsePoints:
    """Blocks of flattened points as one array of this shape."""
    return SparsePoints(
        pydata_sparse.COO.from_scipy_sparse(sparse.vstack(blocks, format="csr")).reshape(shape)
    )
