// RUN: opweave opt --target avx2 -p 'fuse,lower,unorder-scatters{deterministic=true}' %s | filecheck %s

ow.func @counts(%base: i32[9], %x: i32[50], %at: i64[50]) {
  %y = prims.scatter %base, %x, %at (at = 0, kind = "add") : i32[9]
  ow.yield %y
}

ow.func @weights(%base: f32[9], %x: f32[50], %at: i64[50]) {
  %y = prims.scatter %base, %x, %at (at = 0, kind = "add") : f32[9]
  ow.yield %y
}

// CHECK-LABEL: loop.kernel @counts
// CHECK-NEXT: loop.parallel
// CHECK: gpu.atomic {{.*}} (padded = true, kind = "add")
// CHECK-LABEL: loop.kernel @weights
// CHECK-NEXT: loop.for
// CHECK-NOT: gpu.atomic
