// RUN: opweave opt --target avx2 -p 'fuse' %s | filecheck %s

ow.func @normalize(%x: f32[512,512]) {
  %0 = prims.reduce %x (kind = "add", axes = [1]) : f32[512,1]
  %1 = prims.view %0 (index = [d0, 0]) : f32[512,512]
  %2 = prims.div %x, %1 : f32[512,512]
  ow.yield %2
}

ow.func @too_costly_to_repeat(%x: f32[512,512], %row: f32[512]) {
  %0 = prims.tanh %row : f32[512]
  %1 = prims.view %0 (index = [d1]) : f32[512,512]
  %2 = prims.add %x, %1 : f32[512,512]
  ow.yield %2
}

// CHECK-LABEL: @normalize
// CHECK-NEXT: fused.kernel : f32[512,512]
// CHECK-NEXT: prims.reduce
// CHECK-NEXT: prims.view
// CHECK-NEXT: prims.div
// CHECK-LABEL: @too_costly_to_repeat
// CHECK-NEXT: %0 = fused.kernel : f32[512] {
// CHECK-NEXT: prims.tanh
// CHECK: fused.kernel : f32[512,512]
// CHECK-NEXT: prims.view %0
// CHECK-NEXT: prims.add
