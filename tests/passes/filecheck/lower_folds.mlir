// RUN: opweave opt --target avx2 -p 'lower-folds' %s | filecheck %s

loop.kernel @largest(%in0: f32[1000], %out0: f32[1]) {
  %0 = loop.fold r in range(1000) (kinds = ["max"]) : f32 {
    %1 = loop.load %in0[r] : f32
    ow.yield %1
  }
  loop.store %0, %out0[0]
}

loop.kernel @long_sum(%in0: f32[1000], %out0: f32[1]) {
  %0 = loop.fold r in range(1000) (kinds = ["add"]) : f32 {
    %1 = loop.load %in0[r] : f32
    ow.yield %1
  }
  loop.store %0, %out0[0]
}

ow.func @run_largest(%in0: f32[1000]) {
  %0 = loop.launch @largest(%in0) : f32[1]
  ow.yield %0
}

ow.func @run_long_sum(%in0: f32[1000]) {
  %0 = loop.launch @long_sum(%in0) : f32[1]
  ow.yield %0
}

// CHECK-LABEL: @largest
// CHECK-NEXT: %0 = prims.constant (value = -inf)
// CHECK-NEXT: loop.for r in range(1000) carry %2: f32 = %0
// CHECK: prims.max %2, %3
// CHECK-LABEL: @long_sum
// CHECK: loop.for r_run in range(0, 1000, 32) {{.*}} : f32, f32
// CHECK-NEXT: loop.for r in range(r_run, min(r_run + 32, 1000))
