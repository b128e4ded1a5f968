// RUN: opweave opt --target avx2 -p 'vectorize' %s | filecheck %s

loop.kernel @with_tail(%in0: f32[100], %out0: f32[100]) {
  loop.parallel i in range(100) {
    %0 = loop.load %in0[i] : f32
    loop.store %0, %out0[i]
  }
}

loop.kernel @columns(%in0: f32[50,8], %out0: f32[8]) {
  loop.parallel i in range(8) {
    %0 = loop.fold r in range(50) (kinds = ["add"]) : f32 {
      %1 = loop.load %in0[i + 8*r] : f32
      ow.yield %1
    }
    loop.store %0, %out0[i]
  }
}

ow.func @run_with_tail(%in0: f32[100]) {
  %0 = loop.launch @with_tail(%in0) : f32[100]
  ow.yield %0
}

ow.func @run_columns(%in0: f32[50,8]) {
  %0 = loop.launch @columns(%in0) : f32[8]
  ow.yield %0
}

// CHECK-LABEL: @with_tail
// CHECK-NEXT: loop.parallel i in range(0, 96, 8)
// CHECK-NEXT: loop.load %in0[i + lane] : f32x8
// CHECK: loop.parallel i in range(96, 100, 8)
// CHECK-NEXT: loop.load %in0[i + lane] (active = 4) : f32x8
// CHECK-NEXT: loop.store %1, %out0[i + lane] (active = 4)
// CHECK-LABEL: @columns
// CHECK-NEXT: loop.parallel i in range(0, 8, 8)
// CHECK-NEXT: loop.fold r in range(50) (kinds = ["add"]) : f32x8
