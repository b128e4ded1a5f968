// RUN: opweave opt --target avx2 -p 'turn-short-rows' %s | filecheck %s

loop.kernel @kernel(%in0: f32[800,7], %out0: f32[800]) {
  loop.parallel i in range(800) {
    %0 = loop.fold j in range(7) (kinds = ["max"]) : f32 {
      %1 = loop.load %in0[7*i + j] : f32
      ow.yield %1
    }
    loop.store %0, %out0[i]
  }
}

ow.func @run_kernel(%in0: f32[800,7]) {
  %0 = loop.launch @kernel(%in0) : f32[800]
  ow.yield %0
}

// CHECK: %0 = loop.scratch : f32[7,8]
// CHECK-NEXT: loop.parallel rows_0 in range(100)
// CHECK: loop.load %in0[lane + 56*rows_0 + 7] (active = 7{{.*}}) : f32x8
// CHECK: loop.shuffle
// CHECK: loop.fold j in range(7) (kinds = ["max"]) : f32x8
// CHECK-NEXT: loop.load %0[i + 8*j + lane] : f32x8
