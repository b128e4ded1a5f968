// RUN: opweave opt --target avx2 -p 'stream-memory{prefetch-from=1024 bypass-from=60000}' %s | filecheck %s

ow.func @main(%x: f32[64,128]) {
  %0 = loop.launch @aligned(%x) : f32[64,128]
  %1 = loop.launch @ragged(%x) : f32[64,127]
  ow.yield %0, %1
}

// A row is asked for once, and an output of whole cache lines is written past the caches.
// CHECK-LABEL: @aligned(%in0
// CHECK: loop.load %in0[128*i + j + lane] (prefetch = 1024) : f32x16
// CHECK-NEXT: loop.load %in0[128*i + j + lane] : f32x16
// CHECK-NEXT: loop.store %{{.*}}, %out0[128*i + j + lane] (streaming = 1)
loop.kernel @aligned(%in0: f32[64,128], %out0: f32[64,128]) {
  loop.parallel i in range(64) {
    loop.parallel j in range(0, 128, 16) {
      %0 = loop.load %in0[128*i + j + lane] : f32x16
      %1 = loop.load %in0[128*i + j + lane] : f32x16
      loop.store %1, %out0[128*i + j + lane]
    }
  }
}

// CHECK-LABEL: @ragged(%in0
// CHECK: loop.store %{{.*}}, %out0[127*i + j + lane] (prefetch = 1024)
loop.kernel @ragged(%in0: f32[64,128], %out0: f32[64,127]) {
  loop.parallel i in range(64) {
    loop.parallel j in range(0, 112, 16) {
      %0 = loop.load %in0[128*i + j + lane] : f32x16
      loop.store %0, %out0[127*i + j + lane]
    }
  }
}
