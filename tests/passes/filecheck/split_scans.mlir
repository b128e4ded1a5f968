// RUN: opweave opt --target avx2 -p 'split-scans' %s | filecheck %s

ow.func @main(%counts: i64[65536], %weights: f32[65536]) {
  %a = prims.scan %counts (kind = "add", axis = 0) : i64[65536]
  %b = prims.scan %weights (kind = "add", axis = 0) : f32[65536]
  ow.yield %a, %b
}

// CHECK: prims.scan {{.*}} : i64[16,4096]
// CHECK-NEXT: prims.view {{.*}} (index = [d0, 4095]) : i64[16]
// CHECK-NEXT: prims.scan {{.*}} : i64[16]
// CHECK: prims.scan %weights {{.*}} : f32[65536]
