/* The kernels of -D. One that fails has failed its communicator, which is where the host looks. */
#include "cli/perf/exchange.h"

#define KERNEL(name, way)                                                    \
    extern "C" __global__ void __launch_bounds__(EXCHANGE_USUAL_THREADS)     \
        name(const __grid_constant__ struct exchange exchange, exchange_way) \
    {                                                                        \
        exchange_run(&exchange, way, (int)blockIdx.x);                       \
    }
KERNEL(by_elements, EXCHANGE_ELEMENTS)
KERNEL(by_vectors, EXCHANGE_VECTORS)
KERNEL(by_puts, EXCHANGE_PUTS)
KERNEL(by_hybrid, EXCHANGE_HYBRID)

extern "C" __global__ void __launch_bounds__(EXCHANGE_MOST_THREADS)
    in_wide_blocks(const __grid_constant__ struct exchange exchange, exchange_way way)
{
    exchange_run(&exchange, way, (int)blockIdx.x);
}

extern "C" __global__ void count_reached(const __grid_constant__ struct exchange exchange, int *reached)
{
    *reached = exchange_count_reached(&exchange);
}
