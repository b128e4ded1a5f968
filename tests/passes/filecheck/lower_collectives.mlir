// RUN: opweave opt --target avx2 -p 'lower-collectives' %s | filecheck %s

loop.kernel @sums(%in0: f32[64], %out0: f32[64]) {
  gpu.grid block in range(1) (threads = 64) {
    %0 = loop.load %in0[thread] : f32
    %1 = gpu.reduce %0 (kinds = ["add"], size = 4, stride = 16) : f32
    loop.store %1, %out0[thread]
  }
}

ow.func @main(%in0: f32[64]) {
  %0 = loop.launch @sums(%in0) : f32[64]
  ow.yield %0
}

// CHECK: gpu.shuffle %0 (flip = 16)
// CHECK-NEXT: prims.add
// CHECK-NEXT: gpu.shared : f32[32]
// CHECK-NEXT: gpu.store
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: loop.load
// CHECK-NEXT: loop.load
// CHECK-NEXT: prims.add
// CHECK-NEXT: gpu.barrier
