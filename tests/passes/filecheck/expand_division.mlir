// RUN: opweave opt --target avx2 -p 'decompose,simplify,fuse,lower,expand-division' %s | filecheck %s

ow.func @main(%a: i32[64], %b: i32[]) {
  %0 = aten.floor_divide %a, %b : i32[64]
  ow.yield %0
}

// CHECK: loop.kernel
// CHECK: prims.div {{.*}} : f64
// CHECK: loop.parallel
// CHECK-NOT: prims.div
// CHECK-NOT: prims.rem
// CHECK: prims.mul {{.*}} : f64
// CHECK-NOT: : f64
// CHECK-NOT: prims.div
