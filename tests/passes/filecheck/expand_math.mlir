// RUN: opweave opt --target avx2 -p 'expand-math' %s | filecheck %s

loop.kernel @kernel(%in0: f32[8], %out0: f32[8]) {
  loop.parallel i in range(8) {
    %0 = loop.load %in0[i] : f32
    %1 = prims.exp %0 : f32
    loop.store %1, %out0[i]
  }
}

ow.func @run_kernel(%in0: f32[8]) {
  %0 = loop.launch @kernel(%in0) : f32[8]
  ow.yield %0
}

// CHECK: prims.constant
// CHECK: loop.parallel
// CHECK-NOT: prims.{{exp|constant}}
// CHECK: loop.store
