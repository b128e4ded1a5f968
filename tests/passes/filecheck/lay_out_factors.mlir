// RUN: opweave opt --target avx2 -p 'find-products,lay-out-factors' %s | filecheck %s

ow.func @main(%x: f16[2,16,10,10], %w: f16[32,16,3,3]) {
  %0 = prims.convert %w : f32[32,16,3,3]
  %1 = prims.view %0 (index = [d1, d2, d5, d6]) : f32[2,32,16,8,8,3,3]
  %2 = prims.convert %x : f32[2,16,10,10]
  %3 = prims.view %2 (index = [d0, d2, d3 + d5, d4 + d6]) : f32[2,32,16,8,8,3,3]
  %4 = prims.mul %1, %3 : f32[2,32,16,8,8,3,3]
  %5 = prims.reduce %4 (kind = "add", axes = [2, 5, 6]) : f32[2,32,1,8,8,1,1]
  ow.yield %5
}

// Both factors are stored with their 16 channels last, and the channels become the last axis of the sum.
// CHECK: prims.update {{.*}} : f16[32,3,3,16]
// CHECK: prims.update {{.*}} : f16[2,10,10,16]
// CHECK: prims.mul {{.*}} : f32[2,32,8,8,3,3,16]
// CHECK-NEXT: role = "product"
