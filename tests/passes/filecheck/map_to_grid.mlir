// RUN: opweave opt --target avx2 -p 'fuse,lower,map-to-grid' %s | filecheck %s

ow.func @pointwise(%x: f32[1048578]) {
  %y = prims.neg %x : f32[1048578]
  ow.yield %y
}

ow.func @rows(%x: f32[4096,768]) {
  %m = prims.reduce %x (kind = "max", axes = [1]) : f32[4096,1]
  %b = prims.view %m (index = [d0, 0]) : f32[4096,768]
  %y = prims.sub %x, %b : f32[4096,768]
  ow.yield %y
}

ow.func @columns(%x: f32[64,16384]) {
  %m = prims.reduce %x (kind = "max", axes = [0]) : f32[1,16384]
  ow.yield %m
}

// CHECK-LABEL: loop.kernel @pointwise
// CHECK-NEXT: gpu.grid block in range(512) (threads = 256)
// CHECK: gpu.let run = [512*block + 256*nth + thread]
// CHECK-NEXT: loop.load %in0[place + 4*run] : f32x8
// CHECK: gpu.grid block1 in range(1)
// CHECK: gpu.store {{.*}} (when = [-rest + 1048578])

// CHECK-LABEL: loop.kernel @rows
// CHECK: [[ROW:%\w+]] = loop.load %in0[768*item + place + 4*run] : f32x12
// CHECK-NEXT: gpu.fold_lanes [[ROW]]
// CHECK-NEXT: gpu.reduce {{.*}} size = 64)
// CHECK-NEXT: loop.splat
// CHECK-NEXT: prims.sub [[ROW]]

// CHECK-LABEL: loop.kernel @columns
// CHECK: gpu.reduce {{.*}} size = 8, stride = 32)
// CHECK-NEXT: gpu.store {{.*}} (when = [-member + 1])
