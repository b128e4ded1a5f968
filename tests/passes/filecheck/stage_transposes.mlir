// RUN: opweave opt --target avx2 -p 'fuse,lower,stage-transposes' %s | filecheck %s

ow.func @main(%x: f32[64,100]) {
  %t = prims.view %x (index = [d1, d0]) : f32[100,64]
  %y = prims.neg %t : f32[100,64]
  ow.yield %y
}

// CHECK: (work = 8)
// CHECK-NEXT: [[TILE:%\w+]] = gpu.shared : f32[32,33]
// CHECK-NEXT: gpu.grid block in range(8) (threads = 128)
// CHECK: loop.load %in0
// CHECK-NEXT: loop.store {{%\w+}}, [[TILE]][33*far + near]
// CHECK-NEXT: gpu.barrier
// CHECK: loop.load [[TILE]][far + 33*near] : f32x8
// CHECK-NEXT: prims.neg
// CHECK-NEXT: gpu.store {{.*}} (when = [-at3 + 100])
// CHECK-NEXT: gpu.barrier
