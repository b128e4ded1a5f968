// RUN: opweave opt --target avx2 -p 'interleave-stores' %s | filecheck %s

ow.func @main(%x: f32[10]) {
  %0, %1 = loop.launch @pairs(%x) : f32[10,2], f32[10,3]
  ow.yield %0, %1
}

// The two columns of %out1 leave a gap, so they stay apart.
// CHECK: %[[BOTH:.*]] = loop.shuffle %a, %b (lanes = [0, 4, 1, 5, 2, 6, 3, 7]) : f32x8
// CHECK-NEXT: loop.store %[[BOTH]], %out0[2*i + lane] (active = -2*i + 20)
// CHECK-NEXT: loop.store %a, %out1[3*i + 3*lane]
// CHECK-NEXT: loop.store %b, %out1[3*i + 3*lane + 1]
loop.kernel @pairs(%in0: f32[10], %out0: f32[10,2], %out1: f32[10,3]) (outputs = 2) {
  loop.parallel i in range(0, 10, 4) {
    %a = loop.load %in0[i + lane] (active = 10 - i) : f32x4
    %b = prims.neg %a : f32x4
    loop.store %b, %out0[2*i + 2*lane + 1] (active = 10 - i)
    loop.store %a, %out0[2*i + 2*lane] (active = 10 - i)
    loop.store %a, %out1[3*i + 3*lane] (active = 10 - i)
    loop.store %b, %out1[3*i + 3*lane + 1] (active = 10 - i)
  }
}
