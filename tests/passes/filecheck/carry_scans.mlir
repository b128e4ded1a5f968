// RUN: opweave opt --target avx2 -p 'fuse,lower,carry-scans' %s | filecheck %s

ow.func @main(%x: f32[50,70]) {
  %y = prims.scan %x (kind = "add", axis = 0) : f32[50,70]
  ow.yield %y
}

// CHECK: loop.parallel i1 in range(70)
// CHECK-NEXT: loop.for i0 in range(50) carry [[BEFORE:%\w+]]: f32
// CHECK-NEXT: [[TERM:%\w+]] = loop.load %in0[70*i0 + i1]
// CHECK-NEXT: [[TOTAL:%\w+]] = prims.add [[BEFORE]], [[TERM]]
// CHECK-NEXT: loop.store [[TOTAL]], %out0[70*i0 + i1]
// CHECK-NEXT: ow.yield [[TOTAL]]
