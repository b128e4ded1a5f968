// RUN: opweave opt --target avx2 -p 'decompose,simplify,find-products,fuse,lower,tile-attention' %s | filecheck %s

ow.func @main(%q: f32[64,8], %k: f32[8,960], %v: f32[960,16]) {
  %0 = aten.matmul %q, %k : f32[64,960]
  %1 = aten._softmax %0 (dim = 1, half_to_float = false) : f32[64,960]
  %2 = aten.matmul %1, %v : f32[64,16]
  ow.yield %2
}

// CHECK-NOT: f32[64,960]
// CHECK: loop.launch @kernel0
// CHECK-NEXT: ow.yield
// CHECK: loop.for keys_{{[0-9]+}} in range(10)
// CHECK-NOT: role
