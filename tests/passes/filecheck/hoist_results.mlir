// RUN: opweave opt --target avx2 -p 'fuse{max-cost=1},hoist-results' %s | filecheck %s

ow.func @main(%x: f32[100000]) {
  %0 = prims.exp %x : f32[100000]
  %1 = prims.sin %0 : f32[100000]
  %2 = prims.cos %1 : f32[100000]
  %3 = prims.tan %2 : f32[100000]
  %4 = prims.neg %0 : f32[100000]
  ow.yield %3, %4
}

// CHECK: prims.exp
// CHECK: prims.sin
// CHECK: prims.neg
// CHECK: prims.cos
