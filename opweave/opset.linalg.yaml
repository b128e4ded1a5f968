# Sorting

- schema: aten::argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor
  shape: external.sorting.argsort_shape
  external: external.sorting.argsort
  samples:
    - {self: [3, 20], stable: true}
    - {self: {shape: [20, 3], below: 4}, stable: true, dim: 0, descending: true}
    - {self: [], stable: true}
  errors:
    - {self: [3], stable: true, dim: 1, raises: IndexError}

- schema: opweave::argtopk(Tensor self, int k, int dim, bool largest) -> Tensor
  shape: external.sorting.argtopk_shape
  external: external.sorting.argtopk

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
  out: values
  samples:
    - {self: [3, 7], k: 2}
    - {self: [6, 2], k: 3, dim: 0, largest: false}
    - {self: [], k: 1}
  errors:
    - {self: [3], k: 4, raises: ValueError}

- schema: aten::kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)
  composite: sorting.kthvalue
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
