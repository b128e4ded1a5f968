// RUN: opweave opt --target avx2 -p 'fast-math' %s | filecheck %s

loop.kernel @kernel(%in0: f32[8], %scale: f32, %out0: f32[8]) {
  loop.parallel i in range(8) {
    %x = loop.load %in0[i] : f32
    %0 = prims.mul %x, %x : f32
    %1 = prims.add %0, %x : f32
    %2 = prims.div %1, %scale : f32
    loop.store %2, %out0[i]
  }
}

ow.func @run_kernel(%in0: f32[8], %scale: f32) {
  %0 = loop.launch @kernel(%in0, %scale) : f32[8]
  ow.yield %0
}

// CHECK: %1 = prims.div %0, %scale
// CHECK-NEXT: loop.parallel
// CHECK: %2 = prims.fma %x, %x, %x
// CHECK-NEXT: prims.mul %2, %1
