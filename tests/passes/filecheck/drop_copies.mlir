// RUN: opweave opt --target avx2 -p 'decompose,simplify,fuse,lower,merge-loops,drop-copies' %s | filecheck %s

ow.func @main(%a: f32[20,30]) {
  %0 = aten.permute %a (dims = [1, 0]) : f32[30,20]
  %1 = aten.neg %0 : f32[30,20]
  %2 = aten.view %1 (size = [600]) : f32[600]
  ow.yield %2
}

// CHECK: prims.neg
// CHECK: loop.kernel @kernel1({{.*}}) (updates = true, reuses = {{.*}}) {
// CHECK-NEXT: }
