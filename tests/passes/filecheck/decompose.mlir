// RUN: opweave opt --target avx2 -p 'decompose' %s | filecheck %s

ow.func @main(%x: f32[4,8], %row: f32[8]) {
  %0 = aten.add.Tensor %x, %row : f32[4,8]
  %1 = aten.sum.dim_IntList %0 (dim = [0]) : f32[8]
  ow.yield %1
}

// CHECK: %0 = prims.view %row (index = [d1]) : f32[4,8]
// CHECK-NEXT: %1 = prims.add %x, %0 : f32[4,8]
// CHECK-NEXT: %2 = prims.reduce %1 (kind = "add", axes = [0]) : f32[1,8]
// CHECK-NEXT: %3 = prims.view %2 (index = [0, d0]) : f32[8]
// CHECK-NEXT: ow.yield %3
