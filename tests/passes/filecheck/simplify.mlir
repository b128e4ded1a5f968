// RUN: opweave opt --target avx2 -p 'simplify' %s | filecheck %s

ow.func @main(%x: f32[4,8]) (symbols = [o0]) {
  %0 = prims.view %x (index = [d1, d0]) : f32[8,4]
  %1 = prims.view %0 (index = [o0, d0]) : f32[4]
  %dead = prims.log %1 : f32[4]
  %2 = prims.exp %1 : f32[4]
  %3 = prims.exp %1 : f32[4]
  %4 = prims.add %2, %3 : f32[4]
  ow.yield %4
}

ow.func @zeros_differ() {
  %0 = prims.constant (value = 0.0) : f32[4]
  %1 = prims.constant (value = -0.0) : f32[4]
  ow.yield %0, %1
}

// CHECK-LABEL: @main
// CHECK-NEXT: %0 = prims.view %x (index = [d0, o0]) : f32[4]
// CHECK-NEXT: %1 = prims.exp %0
// CHECK-NEXT: %2 = prims.add %1, %1
// CHECK-LABEL: @zeros_differ
// CHECK: ow.yield %0, %1
