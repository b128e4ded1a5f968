// RUN: opweave opt --target avx2 -p 'find-products,fuse,lower,stage-products' %s | filecheck %s

ow.func @main(%a: bf16[2048,256], %b: bf16[256,2048], %c: f32[64,20], %d: f32[20,30]) {
  %wa = prims.convert %a : f32[2048,256]
  %wb = prims.convert %b : f32[256,2048]
  %0 = prims.view %wa (index = [d0, d1]) : f32[2048,256,2048]
  %1 = prims.view %wb (index = [d1, d2]) : f32[2048,256,2048]
  %2 = prims.mul %0, %1 : f32[2048,256,2048]
  %3 = prims.reduce %2 (kind = "add", axes = [1]) : f32[2048,1,2048]
  %4 = prims.convert %3 : bf16[2048,1,2048]
  %5 = prims.view %c (index = [d0, d1]) : f32[64,20,30]
  %6 = prims.view %d (index = [d1, d2]) : f32[64,20,30]
  %7 = prims.mul %5, %6 : f32[64,20,30]
  %8 = prims.reduce %7 (kind = "add", axes = [1]) : f32[64,1,30]
  ow.yield %4, %8
}

// Widened halves go to the tensor cores, through four stages.
// CHECK: gpu.grid block in range(256) (threads = 128, resident = 2)
// CHECK: gpu.dynamic_shared (offset = 0) : bf16[4,128,40]
// CHECK-NEXT: gpu.dynamic_shared (offset = 40960) : bf16[4,32,136]
// CHECK: loop.for k_tile in range(8)
// CHECK-NEXT: gpu.copies (action = "wait", pending = 2)
// CHECK-NEXT: gpu.barrier
// CHECK: gpu.copy %in0
// CHECK: gpu.copies (action = "commit")
// CHECK: gpu.load_matrices {{.*}} (transposed = true) : i32x16
// CHECK: gpu.mma {{.*}} (factors = bf16) : f32x16, f32x16
// CHECK: loop.for band
// CHECK: prims.convert {{.*}} : bf16x8
// CHECK-NEXT: loop.store

// CHECK: gpu.grid block in range(1) (threads = 128, resident = 2)
// CHECK: loop.for k_tile in range(2)
// CHECK: prims.fma {{.*}} : f32x4
// CHECK: gpu.store {{.*}} (when = [
