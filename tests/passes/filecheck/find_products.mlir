// RUN: opweave opt --target avx2 -p 'decompose,simplify,find-products' %s | filecheck %s

ow.func @product(%a: f32[64,32], %b: f32[32,16]) {
  %0 = aten.matmul %a, %b : f32[64,16]
  ow.yield %0
}

ow.func @dots(%a: f32[64,32], %b: f32[32]) {
  %0 = aten.matmul %a, %b : f32[64]
  ow.yield %0
}

ow.func @attention(%q: f32[64,8], %k: f32[8,32], %v: f32[32,16]) {
  %0 = aten.matmul %q, %k : f32[64,32]
  %1 = aten._softmax %0 (dim = 1, half_to_float = false) : f32[64,32]
  %2 = aten.matmul %1, %v : f32[64,16]
  ow.yield %2
}

// CHECK-LABEL: @product
// CHECK: role = "product"
// CHECK-LABEL: @dots
// CHECK-NOT: role
// CHECK-LABEL: @attention
// CHECK: role = "scores"
// CHECK: (kind = "max", axes = [1], role = "peak")
// CHECK: role = "attention"
