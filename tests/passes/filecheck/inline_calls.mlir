// RUN: opweave opt --target avx2 -p 'outline-regions,fuse,lower,inline-calls' %s | filecheck %s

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

// CHECK: ow.func @main
// CHECK-NEXT: flow.for i in range(1, n)
// CHECK-NEXT: flow.check
// CHECK-NEXT: loop.launch
// CHECK-NOT: ow.func
