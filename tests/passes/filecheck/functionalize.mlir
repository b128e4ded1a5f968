// RUN: opweave opt --target avx2 -p 'functionalize' %s | filecheck %s

ow.func @main(%x: f32[4,8], %row: f32[8]) (symbols = [o0]) {
  %region = aten.select.int %x (dim = 0, index = o0) : f32[8]
  %written = opweave.write %x, %region, %row : f32[4,8]
  ow.yield %written
}

// CHECK: ow.func @main
// CHECK-NEXT: %written = prims.update %x, %row (at = d0 + 8*o0) : f32[4,8]
// CHECK-NEXT: ow.yield %written
