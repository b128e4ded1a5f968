// RUN: opweave opt --target avx2 -p 'reuse-buffers' %s | filecheck %s

loop.kernel @add_reversed(%in0: f32[8], %in1: f32[8], %out0: f32[8]) {
  loop.parallel i in range(8) {
    %0 = loop.load %in0[7 - i] : f32
    %1 = loop.load %in1[i] : f32
    %2 = prims.add %0, %1 : f32
    loop.store %2, %out0[i]
  }
}

ow.func @run_add_reversed(%in0: f32[8], %in1: f32[8]) {
  %0 = loop.launch @add_reversed(%in0, %in1) : f32[8]
  ow.yield %0
}

// CHECK: @add_reversed({{.*}}) (reuses = {{\[\[0, 1\]\]}})
