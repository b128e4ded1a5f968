// RUN: opweave opt --target avx2 -p 'outline-regions' %s | filecheck %s

ow.func @main(%x: f64[64]) (symbols = [n]) {
  %0 = flow.for i in range(1, n) carry %1: f64[64] = %x : f64[64] {
    %2 = prims.view %1 (index = [i - 1]) : f64[]
    %3 = prims.neg %2 : f64[]
    flow.check (least = [63 - i])
    %4 = prims.update %1, %3 (at = i) : f64[64]
    ow.yield %4
  }
  ow.yield %0
}

// The check comes before the part that it stood in, and does not divide it.
// CHECK: flow.func @main
// CHECK-NEXT: flow.for i in range(1, n)
// CHECK-NEXT: flow.check (least = [-i + 63])
// CHECK-NEXT: flow.call {{.*}} (callee = "main_0")
// CHECK: ow.func @main_0({{.*}}) (symbols = [i])
// CHECK-NEXT: prims.view
// CHECK-NEXT: prims.neg
// CHECK-NEXT: prims.update
