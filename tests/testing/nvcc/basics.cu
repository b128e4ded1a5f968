// Ordinary CUDA, for the simulator to run as nvcc compiles it.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern "C" __global__ void saxpy(float a, const float4* __restrict__ x, float4* y, int count) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        float4 u = x[i], v = y[i];
        y[i] = make_float4(fmaf(a, u.x, v.x), fmaf(a, u.y, v.y), fmaf(a, u.z, v.z), fmaf(a, u.w, v.w));
    }
}

extern "C" __global__ void transpose(const short* x, short* y, int rows, int columns) {
    __shared__ short tile[16][17];
    int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    if (row < rows && column < columns) tile[threadIdx.y][threadIdx.x] = x[row * columns + column];
    __syncthreads();
    row = blockIdx.y * 16 + threadIdx.x, column = blockIdx.x * 16 + threadIdx.y;
    if (row < rows && column < columns) y[column * rows + row] = tile[threadIdx.x][threadIdx.y];
}

extern "C" __global__ void softmax(const float* x, float* y, int columns) {
    extern __shared__ float sums[];
    x += blockIdx.x * columns, y += blockIdx.x * columns;
    float sum = 0;
#pragma unroll 1
    for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += y[i] = expf(x[i]);
    for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
#pragma unroll 1
    for (int warp = 0; warp < blockDim.x / 32; warp++) sum += sums[warp];
#pragma unroll 1
    for (int i = threadIdx.x; i < columns; i += blockDim.x) y[i] /= sum;
}

extern "C" __global__ void histogram(const unsigned char* x, int* counts, int count) {
    __shared__ int bins[256];
    bins[threadIdx.x] = 0;
    __syncthreads();
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) atomicAdd(&bins[x[i]], 1);
    __syncthreads();
    atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}

// Each group of eight lanes is scanned by itself.
extern "C" __global__ void warp_functions(const int* x, int* scans, int* maxima, unsigned* ballots, int* odd_count) {
    int value = x[threadIdx.x], sum = value;
    for (int distance = 1; distance < 8; distance *= 2) {
        int below = __shfl_up_sync(~0u, sum, distance, 8);
        if (threadIdx.x % 8 >= distance) sum += below;
    }
    scans[threadIdx.x] = sum;
    unsigned odd = ballots[threadIdx.x] = __ballot_sync(~0u, value & 1);
    maxima[threadIdx.x] = __reduce_max_sync(value & 1 ? odd : ~odd, value);
    *odd_count = __syncthreads_count(value & 1);
}

__constant__ int weights[4] = {3, -5, 7, 11};

// The pointer is generic, and leads to local memory.
__device__ __noinline__ long long weigh(const int* digits, int count) {
    long long total = 0;
#pragma unroll 1
    for (int i = 0; i < count; i++) total += digits[i] * weights[i % 4];
    return total;
}

extern "C" __global__ void weigh_digits(const unsigned long long* x, long long* y) {
    int digits[20], count = 0;
    for (unsigned long long rest = x[threadIdx.x]; rest; rest /= 10) digits[count++] = rest % 10;
    y[threadIdx.x] = weigh(digits, count);
}

// The library's sine reduces large arguments with a table and multi-word arithmetic.
extern "C" __global__ void library_math(const double* x, double* sines, double* logarithms, float* tangents) {
    double value = x[threadIdx.x];
    sines[threadIdx.x] = sin(value);
    logarithms[threadIdx.x] = log(fabs(value));
    tangents[threadIdx.x] = tanf((float)value);
}

extern "C" __global__ void halves(const __half2* x, __nv_bfloat162* y) {
    __half2 pair = x[threadIdx.x];
    y[threadIdx.x] = __float22bfloat162_rn(__half22float2(__hmax2(__hfma2(pair, pair, pair), __lowhigh2highlow(pair))));
}

extern "C" __global__ void count_under_lock(int* lock, volatile int* count) {
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    *count += 1;
    __threadfence();
    atomicExch(lock, 0);
}
