// RUN: opweave opt --target avx2 -p 'decompose,simplify,find-products,fuse,lower,stage-attention' %s | filecheck %s

ow.func @main(%q: f16[128,16], %k: f16[16,960], %v: f16[960,16]) {
  %0 = aten.matmul %q, %k : f16[128,960]
  %1 = aten._softmax %0 (dim = 1, half_to_float = false) : f16[128,960]
  %2 = aten.matmul %1, %v : f16[128,16]
  ow.yield %2
}

// CHECK-NOT: [128,960]
// CHECK: loop.launch @kernel0
// CHECK-NEXT: ow.yield
// CHECK: gpu.grid block in range(2) (threads = 128, resident = 2)
// CHECK: loop.for key_tile in range(15)
// CHECK: gpu.mma
// CHECK: gpu.reduce {{.*}} (kinds = ["max"], size = 4)
// CHECK: gpu.rough_exp2
// CHECK: gpu.pack
// CHECK: gpu.mma
// CHECK: prims.div
// CHECK-NOT: role
