// RUN: opweave opt --target avx2 -p 'tile-transposes' %s | filecheck %s

loop.kernel @kernel(%in0: f64[200,100], %out0: f64[100,200]) {
  loop.parallel i in range(100) {
    loop.parallel j in range(200) {
      %0 = loop.load %in0[i + 100*j] : f64
      loop.store %0, %out0[200*i + j]
    }
  }
}

ow.func @run_kernel(%in0: f64[200,100]) {
  %0 = loop.launch @kernel(%in0) : f64[100,200]
  ow.yield %0
}

// CHECK: %0 = loop.scratch : f64[64,64]
// CHECK-NEXT: loop.parallel i_tile in range(2)
// CHECK-NEXT: loop.parallel j_tile in range(4)
// CHECK: loop.load %in0[i + 64*i_tile + 6400*j_tile + lane + {{.*}}) : f64x4
// CHECK: loop.shuffle
// CHECK: loop.store {{.*}}, %0[64*i + j + lane]
// CHECK: loop.parallel i in range(min(64, -64*i_tile + 100))
// CHECK-NEXT: loop.parallel j in range(min(64, -64*j_tile + 200))
// CHECK-NEXT: loop.load %0[64*i + j]
