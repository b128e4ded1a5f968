// RUN: opweave opt --target avx2 -p 'inline-composites' %s | filecheck %s

ow.func @main(%0: f32[4,4], %1: f32[4,4]) {
  %2 = aten.addmm %0, %0, %1 : f32[4,4] {
    %3 = aten.matmul %0, %1 : f32[4,4]
    %4 = aten.add.Tensor %3, %0 : f32[4,4]
    ow.yield %4
  }
  %5 = aten.exp %2 : f32[4,4]
  ow.yield %5
}

// CHECK-NOT: aten.addmm
// CHECK: %[[PRODUCT:.*]] = aten.matmul
// CHECK-NEXT: %[[SUM:.*]] = aten.add.Tensor %[[PRODUCT]]
// CHECK-NEXT: aten.exp %[[SUM]]
