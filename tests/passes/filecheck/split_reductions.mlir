// RUN: opweave opt --target avx2 -p 'split-reductions' %s | filecheck %s

ow.func @long(%x: f32[1000000]) {
  %0 = prims.reduce %x (kind = "add", axes = [0]) : f32[1]
  ow.yield %0
}

ow.func @columns(%x: f32[4096,64]) {
  %0 = prims.reduce %x (kind = "max", axes = [0]) : f32[1,64]
  ow.yield %0
}

ow.func @rows(%x: f32[64,100000]) {
  %0 = prims.reduce %x (kind = "add", axes = [1]) : f32[64,1]
  ow.yield %0
}

// CHECK-LABEL: @long
// CHECK-NEXT: %0 = prims.reduce %x (kind = "add", axes = [0], block = 16384) : f32[62]
// CHECK-NEXT: %1 = prims.reduce %0 (kind = "add", axes = [0]) : f32[1]
// CHECK-LABEL: @columns
// CHECK-NEXT: %0 = prims.reduce %x (kind = "max", axes = [0], block = 256) : f32[16,64]
// CHECK-NEXT: %1 = prims.reduce %0 (kind = "max", axes = [0]) : f32[1,64]
// CHECK-LABEL: @rows
// CHECK-NEXT: %0 = prims.reduce %x (kind = "add", axes = [1]) : f32[64,1]
