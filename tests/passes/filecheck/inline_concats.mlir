// RUN: opweave opt --target avx2 -p 'inline-concats' %s | filecheck %s

// CHECK-LABEL: @roll
// CHECK-NOT: prims.update
// CHECK-DAG: prims.view %x (index = [d0 - 3], padded = true) : f32[8]
// CHECK-DAG: prims.view %x (index = [d0 + 5], padded = true) : f32[8]
// CHECK-DAG: prims.iota (value = d0 - 3) : i64[8]
// CHECK: prims.where
ow.func @roll(%x: f32[8]) {
  %end = prims.view %x (index = [d0 + 5]) : f32[3]
  %front = prims.view %x (index = [d0]) : f32[5]
  %0 = prims.empty : f32[8]
  %1 = prims.update %0, %end (at = d0) : f32[8]
  %2 = prims.update %1, %front (at = d0 + 3) : f32[8]
  %3 = prims.add %2, %x : f32[8]
  ow.yield %3
}

// A piece that is computed goes straight into the buffer.
// CHECK-LABEL: @computed
// CHECK-COUNT-2: prims.update
ow.func @computed(%x: f32[4]) {
  %e = prims.exp %x : f32[4]
  %0 = prims.empty : f32[8]
  %1 = prims.update %0, %e (at = d0) : f32[8]
  %2 = prims.update %1, %x (at = d0 + 4) : f32[8]
  %3 = prims.neg %2 : f32[8]
  ow.yield %3
}
