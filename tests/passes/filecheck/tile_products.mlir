// RUN: opweave opt --target avx2 -p 'decompose,simplify,find-products,fuse,lower,tile-products' %s | filecheck %s

ow.func @main(%a: f32[12,32], %b: f32[32,16]) {
  %0 = aten.matmul %a, %b : f32[12,16]
  %1 = aten.neg %0 : f32[12,16]
  ow.yield %1
}

// CHECK: loop.kernel
// CHECK-NOT: loop.fold
// CHECK: loop.for step_{{[0-9]+}} in range(32) carry
// CHECK-COUNT-6: prims.fma {{.*}} : f32x16
// CHECK-COUNT-6: prims.neg
// CHECK-NEXT: loop.store {{.*}}, %out0[
