# Attention

- schema: aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0., bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor
  composite: attention.attention
  accepts: floats
  out: none
  samples:
    - {query: [2, 3, 4], key: [2, 5, 4], value: [2, 5, 6], attn_mask: [3, 5], scale: 0.3}
    - {query: [1, 4, 3, 4], key: [1, 2, 5, 4], value: [1, 2, 5, 4], is_causal: true, enable_gqa: true}
  errors:
    - {query: [3, 4], key: [5, 3], value: [5, 4], raises: ValueError}

- schema: aten::_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, float dropout_p=0., bool is_causal=False, *, Tensor? attn_mask=None, float? scale=None) -> (Tensor output, Tensor logsumexp)
  composite: attention.flash_attention
  accepts: floats
  samples:
    - {query: [2, 2, 3, 4], key: [2, 2, 5, 4], value: [2, 2, 5, 4], attn_mask: [3, 5]}
    - {query: [1, 4, 3, 4], key: [1, 2, 5, 4], value: [1, 2, 5, 4], is_causal: true}

- schema: aten::_scaled_dot_product_flash_attention_for_cpu_backward(Tensor grad_out, Tensor query, Tensor key, Tensor value, Tensor out, Tensor logsumexp, float dropout_p, bool is_causal, *, Tensor? attn_mask=None, float? scale=None) -> (Tensor grad_query, Tensor grad_key, Tensor grad_value)
  composite: attention.flash_attention_backward
  accepts: floats
  samples:
    - {grad_out: [1, 4, 3, 4], query: [1, 4, 3, 4], key: [1, 2, 5, 4], value: [1, 2, 5, 4], out: [1, 4, 3, 4], logsumexp: {shape: [1, 4, 3], low: 2, high: 3}, dropout_p: 0.0, is_causal: true}

# Products by BLAS

- schema: opweave::blas_matmul(Tensor self, Tensor other, bool turn_self, bool turn_other) -> Tensor
  shape: external.blas.matmul_shape
  external: external.blas.matmul
  oracle: internal.blas_matmul
  samples:
    - {self: [2, 3, 4], other: [5, 4], turn_self: false, turn_other: true}
