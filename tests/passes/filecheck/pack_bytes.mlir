// RUN: opweave opt --target avx2 -p 'decompose,simplify,pack-bytes' %s | filecheck %s

ow.func @main(%a: i8[64,256], %b: i8[256,32]) {
  %0 = prims.convert %a : i32[64,256]
  %1 = prims.convert %b : i32[256,32]
  %2 = aten.matmul %0, %1 : i32[64,32]
  ow.yield %2
}

// CHECK: prims.{{u?}}sdot {{.*}} : i32[64,64,32]
// CHECK: prims.reduce {{.*}} : i32[64,1,32]
