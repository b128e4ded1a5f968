// RUN: opweave opt --target avx2 -p 'fuse,lower,expand-remainder' %s | filecheck %s

ow.func @main(%x: f32[8], %y: f32[8]) {
  %r = prims.rem %x, %y : f32[8]
  ow.yield %r
}

// CHECK-NOT: prims.rem
// CHECK: prims.fma
// CHECK: loop.rarely
// CHECK: loop.for digits in range(15)
// CHECK: prims.copysign
