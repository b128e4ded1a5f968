// RUN: opweave opt --target avx2 -p 'merge-loops' %s | filecheck %s

loop.kernel @adjacent(%in0: f32[100,3], %out0: f32[100,3]) {
  loop.parallel i in range(100) {
    loop.parallel j in range(3) {
      %0 = loop.load %in0[3*i + j] : f32
      loop.store %0, %out0[3*i + j]
    }
  }
}

loop.kernel @with_gaps(%in0: f32[100,4], %out0: f32[100,3]) {
  loop.parallel i in range(100) {
    loop.parallel j in range(3) {
      %0 = loop.load %in0[4*i + j] : f32
      loop.store %0, %out0[3*i + j]
    }
  }
}

ow.func @run_adjacent(%in0: f32[100,3]) {
  %0 = loop.launch @adjacent(%in0) : f32[100,3]
  ow.yield %0
}

ow.func @run_with_gaps(%in0: f32[100,4]) {
  %0 = loop.launch @with_gaps(%in0) : f32[100,3]
  ow.yield %0
}

// CHECK-LABEL: @adjacent
// CHECK-NEXT: loop.parallel j in range(300)
// CHECK-NEXT: loop.load %in0[j]
// CHECK-LABEL: @with_gaps
// CHECK-NEXT: loop.parallel i in range(100)
// CHECK-NEXT: loop.parallel j in range(3)
