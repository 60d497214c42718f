#include "ramps.h"

#include "report.h"

enum { POISON = -1 };

struct ramp ramp_of(int count, int first, int step)
{
    return (struct ramp){ .blocks = 1, .count = count, .first = first, .step = step };
}

static int value_at(struct ramp ramp, int block, int index)
{
    return ramp.first + index * ramp.step + block * ramp.block_step;
}

void *ramp_load(enum buffer buffer, struct ramp ramp)
{
    int *values = buffer_begin(buffer, sizeof *values * (size_t)ramp.blocks * (size_t)ramp.count);
    for (int block = 0; block < ramp.blocks; block++)
        for (int i = 0; i < ramp.count; i++)
            *values++ = value_at(ramp, block, i);
    return buffer_publish(buffer);
}

void *ramp_load_poison(enum buffer buffer, int count)
{
    return ramp_load(buffer, ramp_of(count, POISON, 0));
}

void ramp_check(enum buffer buffer, struct ramp ramp)
{
    const int *values = buffer_fetch(buffer);
    for (int block = 0; block < ramp.blocks; block++, values += ramp.count)
        for (int i = 0; i < ramp.count; i++)
            if (values[i] != value_at(ramp, block, i))
                report_error("int %d of the %s buffer is %d, not %d", block * ramp.count + i,
                             buffer == SEND ? "send" : "receive", values[i], value_at(ramp, block, i));
}
