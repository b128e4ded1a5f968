// RUN: opweave opt --target avx2 -p 'lower' %s | filecheck %s

ow.func @main(%x: f32[8,16], %y: f32[8,16]) {
  %0 = fused.kernel : f32[8,1] {
    %1 = prims.reduce %x (kind = "add", axes = [1]) : f32[8,1]
    ow.yield %1
  }
  %2 = fused.kernel : f32[8,1] {
    %3 = prims.reduce %y (kind = "add", axes = [1]) : f32[8,1]
    ow.yield %3
  }
  ow.yield %0, %2
}

// CHECK: loop.launch @kernel0(%x)
// CHECK-NEXT: loop.launch @kernel0(%y)
// CHECK: loop.kernel @kernel0
// CHECK-NEXT: loop.parallel i0 in range(8)
// CHECK-NEXT: %0 = loop.fold r1 in range(16) (kinds = ["add"])
// CHECK-NEXT: loop.load %in0[16*i0 + r1]
// CHECK: loop.store %0, %out0[i0]
// CHECK-NOT: loop.kernel
