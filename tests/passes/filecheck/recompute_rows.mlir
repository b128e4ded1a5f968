// RUN: opweave opt --target avx2 -p 'recompute-rows' %s | filecheck %s

loop.kernel @normalise(%in0: f32[64], %out0: f32[64]) {
  %row = loop.scratch : f32[64]
  %sum = loop.fold r in range(64) (kinds = ["add"]) : f32 {
    %0 = loop.load %in0[r] : f32
    %1 = prims.sqrt %0 : f32
    loop.store %1, %row[r]
    ow.yield %1
  }
  loop.parallel i in range(64) {
    %2 = loop.load %row[i] : f32
    %3 = prims.div %2, %sum : f32
    loop.store %3, %out0[i]
  }
}

ow.func @main(%in0: f32[64]) {
  %0 = loop.launch @normalise(%in0) : f32[64]
  ow.yield %0
}

// CHECK-NOT: loop.scratch
// CHECK: prims.sqrt
// CHECK-NEXT: ow.yield
// CHECK: loop.parallel i
// CHECK-NEXT: loop.load %in0[i]
// CHECK-NEXT: prims.sqrt
// CHECK-NEXT: prims.div
