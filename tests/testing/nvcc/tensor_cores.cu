// c = a * b for a 16 x k matrix a and a k x 8 matrix b, in one warp.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

// Both are row-major. Two stages of cp.async feed ldmatrix.
extern "C" __global__ void product_f16(const __half* a, const __half* b, float* c, int k) {
    __shared__ alignas(16) __half left[2][16][16], right[2][16][8];
    int lane = threadIdx.x;
    auto fetch = [&](int start) {
        int stage = start / 16 % 2;
        if (start < k) {
            __pipeline_memcpy_async(&left[stage][lane / 2][lane % 2 * 8], a + lane / 2 * k + start + lane % 2 * 8, 16);
            __pipeline_memcpy_async(&right[stage][lane / 2][lane % 2 * 4], b + start * 8 + lane * 4, 8);
        }
        __pipeline_commit();
    };
    float d[4] = {};
    fetch(0);
#pragma unroll 1
    for (int start = 0; start < k; start += 16) {
        fetch(start + 16);
        __pipeline_wait_prior(1);
        __syncwarp();
        unsigned x[4], y[2], stage = start / 16 % 2;
        unsigned row_of_a = __cvta_generic_to_shared(&left[stage][lane % 16][lane / 16 * 8]);
        unsigned row_of_b = __cvta_generic_to_shared(&right[stage][lane % 16]);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(row_of_a) : "memory");
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(y[0]), "=r"(y[1]) : "r"(row_of_b) : "memory");
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
        __syncwarp();
    }
    for (int i = 0; i < 4; i++) c[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = d[i];
}

// One instruction each, on fragments that are picked by the formulas of the PTX ISA. A row of a, or a column of b,
// is eight words: k is 16 for bf16, 8 for tf32 and 32 for s8.
#define ONE_PRODUCT(name, Sum, constraint, instruction)                                                     \
    extern "C" __global__ void name(const unsigned (*a)[8], const unsigned (*b)[8], Sum (*c)[8]) {          \
        int group = threadIdx.x >> 2, member = threadIdx.x % 4;                                             \
        asm(instruction " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                            \
            : constraint(c[group][member * 2]), constraint(c[group][member * 2 + 1]),                       \
              constraint(c[group + 8][member * 2]), constraint(c[group + 8][member * 2 + 1])                \
            : "r"(a[group][member]), "r"(a[group + 8][member]), "r"(a[group][member + 4]),                  \
              "r"(a[group + 8][member + 4]), "r"(b[group][member]), "r"(b[group][member + 4]));             \
    }

ONE_PRODUCT(product_bf16, float, "+f", "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
ONE_PRODUCT(product_tf32, float, "+f", "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")
ONE_PRODUCT(product_s8, int, "+r", "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32")
