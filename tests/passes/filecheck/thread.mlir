// RUN: opweave opt --target avx2 -p 'thread' %s | filecheck %s

loop.kernel @long(%in0: f32[1000], %out0: f32[1000]) {
  loop.parallel i in range(1000) {
    %0 = loop.load %in0[i] : f32
    loop.store %0, %out0[i]
  }
}

loop.kernel @few_rows(%in0: f32[1000], %out0: f32[2,1000]) {
  loop.parallel i in range(2) {
    loop.parallel j in range(1000) {
      %0 = loop.load %in0[j] : f32
      loop.store %0, %out0[1000*i + j]
    }
  }
}

ow.func @run_long(%in0: f32[1000]) {
  %0 = loop.launch @long(%in0) : f32[1000]
  ow.yield %0
}

ow.func @run_few_rows(%in0: f32[1000]) {
  %0 = loop.launch @few_rows(%in0) : f32[2,1000]
  ow.yield %0
}

// CHECK: @long({{.*}}) (work = 4000)
// CHECK-NEXT: loop.parallel i in range(div(1000*part, parts), div(1000*part + 1000, parts))
// CHECK-LABEL: @few_rows
// CHECK-NEXT: loop.let i_ways = [min(parts, 2)]
// CHECK: loop.parallel i in range(div(2*i_way, i_ways), div(2*i_way + 2, i_ways))
// CHECK-NEXT: loop.parallel j in range(div(1000*i_part, i_parts), div(1000*i_part + 1000, i_parts))
