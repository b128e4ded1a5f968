# Sorting

- schema: aten::argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor
  shape: external.sorting.argsort_shape
  external: external.sorting.argsort
  dispatch: {cuda: merge_sort.argsort}
  samples:
    - {self: [3, 20], stable: true}
    - {self: {shape: [20, 3], below: 4}, stable: true, dim: 0, descending: true}
    - {self: [], stable: true}
  errors:
    - {self: [3], stable: true, dim: 1, raises: IndexError}

- schema: opweave::argtopk(Tensor self, int k, int dim, bool largest) -> Tensor
  shape: external.sorting.argtopk_shape
  external: external.sorting.argtopk
  dispatch: {cuda: merge_sort.argtopk}
  oracle: sorting.argtopk
  samples:
    - {self: [3, 40], k: 20, dim: 1, largest: true}
    - {self: {shape: [9, 2], below: 3}, k: 4, dim: 0, largest: false}

- schema: aten::argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor
  composite: sorting.argsort
  dissolves: true
  out: none
  samples:
    - {self: [3, 5], dim: 0, descending: true}

- schema: aten::sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)
  composite: sorting.sort
  out: values
  samples:
    - {self: [3, 5]}
    - {self: [4, 2, 3], dim: 0, descending: true}
    - {self: []}
  errors:
    - {self: [3], dim: 1, raises: IndexError}

- schema: aten::sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)
  composite: sorting.sort_stable
  out: values_stable
  samples:
    - {self: {shape: [2, 20], below: 4}, stable: true}
    - {self: [5, 2], stable: true, dim: 0, descending: true}

- schema: aten::topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, Tensor indices)
  composite: sorting.topk
  oracle: sorting.topk
  out: values
  samples:
    - {self: [3, 7], k: 2}
    - {self: [6, 2], k: 3, dim: 0, largest: false}
    - {self: [], k: 1}
  errors:
    - {self: [3], k: 4, raises: ValueError}

- schema: aten::kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)
  composite: sorting.kthvalue
  oracle: sorting.kthvalue
  out: values
  samples:
    - {self: [3, 7], k: 2}
    - {self: [6, 2], k: 6, dim: 0, keepdim: true}
  errors:
    - {self: [3], k: 0, raises: ValueError}

- schema: aten::median(Tensor self) -> Tensor
  composite: sorting.median
  samples:
    - {self: [3, 4]}
    - {self: []}

- schema: aten::median.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  composite: sorting.median_along
  out: dim_values
  samples:
    - {self: [3, 4], dim: 1}
    - {self: [5, 2], dim: 0, keepdim: true}
  errors:
    - {self: [3, 0], dim: 1, raises: IndexError}

# Factorisations and solvers. The signs of vectors are arbitrary, so those that give any are tested by multiplying back.

- schema: aten::linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor
  shape: external.lapack_shapes.square
  external: external.lapack.cholesky
  samples:
    - {self: {shape: [2, 2], values: [[4, 1], [1, 3]]}}
    - {self: {shape: [2, 2], values: [[4, 1], [1, 3]]}, upper: true}
  errors:
    - {self: [2, 3], raises: ValueError}

- schema: aten::linalg_eigh(Tensor self, str UPLO="L") -> (Tensor eigenvalues, Tensor eigenvectors)
  shape: external.lapack_shapes.eigh
  external: external.lapack.eigh
  oracle: none
  out: eigvals
  samples:
    - {self: [2, 3, 3]}
    - {self: [2, 2], UPLO: U}
  errors:
    - {self: [2, 2], UPLO: X, raises: ValueError}

- schema: aten::linalg_eigvalsh(Tensor self, str UPLO="L") -> Tensor
  shape: external.lapack_shapes.eigvalsh
  external: external.lapack.eigvalsh
  samples:
    - {self: [2, 3, 3]}
    - {self: [4, 4], UPLO: U}

- schema: aten::linalg_eig(Tensor self) -> (Tensor eigenvalues, Tensor eigenvectors)
  shape: external.lapack_shapes.eig
  external: external.lapack.eig
  oracle: none
  samples:
    - {self: {shape: [2, 2], values: [[4, 1], [1, 3]]}}
  errors:
    - {self: [2, 3], raises: ValueError}

- schema: aten::linalg_eigvals(Tensor self) -> Tensor
  shape: external.lapack_shapes.eigvals
  external: external.lapack.eigvals
  samples:
    - {self: {shape: [2, 2], values: [[4, 1], [1, 3]]}}

- schema: aten::linalg_qr(Tensor A, str mode="reduced") -> (Tensor Q, Tensor R)
  shape: external.lapack_shapes.qr
  external: external.lapack.qr
  samples:
    - {A: [2, 4, 3]}
    - {A: [3, 2], mode: complete}
    - {A: [2, 3], mode: r}
  errors:
    - {A: [2, 2], mode: raw, raises: ValueError}

- schema: aten::linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)
  shape: external.lapack_shapes.svd
  external: external.lapack.svd
  oracle: none
  out: U
  samples:
    - {A: [3, 3]}
    - {A: [2, 4, 3], full_matrices: false}
  errors:
    - {A: [3], raises: ValueError}

- schema: aten::linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor
  shape: external.lapack_shapes.svdvals
  external: external.lapack.svdvals
  samples:
    - {A: [2, 3, 4]}

- schema: aten::linalg_det(Tensor A) -> Tensor
  shape: external.lapack_shapes.det
  external: external.lapack.det
  samples:
    - {A: [2, 3, 3]}
    - {A: [0, 0]}
  errors:
    - {A: [2, 3], raises: ValueError}

- schema: aten::linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)
  shape: external.lapack_shapes.slogdet
  external: external.lapack.slogdet
  samples:
    - {A: [2, 3, 3]}

- schema: aten::linalg_inv(Tensor A) -> Tensor
  shape: external.lapack_shapes.square
  external: external.lapack.inv
  samples:
    - {A: {shape: [2, 2], values: [[4, 1], [1, 3]]}}
  errors:
    - {A: [2, 3], raises: ValueError}

- schema: aten::linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor
  shape: external.lapack_shapes.solve
  external: external.lapack.solve
  samples:
    - {A: {shape: [2, 2], values: [[4, 1], [1, 3]]}, B: [2]}
    - {A: {shape: [2, 2], values: [[4, 1], [1, 3]]}, B: [3, 2, 4]}
    - {A: {shape: [2, 2], values: [[4, 1], [1, 3]]}, B: [3, 2], left: false}
  errors:
    - {A: [2, 2], B: [3, 2], raises: ValueError}

- schema: aten::linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool unitriangular=False) -> Tensor
  shape: external.lapack_shapes.solve_triangular
  external: external.lapack.solve_triangular
  samples:
    - {self: {shape: [2, 2], values: [[4, 1], [1, 3]]}, B: [3, 2, 4], upper: true}
    - {self: {shape: [2, 2], values: [[4, 1], [1, 3]]}, B: [3, 2], upper: true, left: false}
    - {self: [2, 3, 3], B: [3, 2], upper: false, unitriangular: true}
  errors:
    - {self: [2, 2], B: [2], upper: true, raises: ValueError}

# Norms and cross products

- schema: aten::linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  composite: vectors.vector_norm
  samples:
    - {self: [3, 4]}
    - {self: [3, 4], ord: 1, dim: [0], keepdim: true}
    - {self: [2, 3, 4], ord: 2.5, dim: [0, 2]}
    - {self: [3, 4], ord: -.inf, dim: [1]}
  errors:
    - {self: [3, 4], dim: [2], raises: IndexError}

- schema: aten::linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor
  composite: vectors.cross
  samples:
    - {self: [2, 3], other: [1, 3]}
    - {self: [3, 4], other: [3, 4], dim: 0}
  errors:
    - {self: [2], other: [2], raises: ValueError}
