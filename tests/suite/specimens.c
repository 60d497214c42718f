#include <stdlib.h>
#include <tutti_test.h>

TUTTI_TEST(Good, Passes)
{
    TUTTI_ASSERT_EQ(self->device, -1);
}

TUTTI_TEST(Good, Skips)
{
    TUTTI_TEST_SKIP("needs a full moon");
}

TUTTI_TEST(Bad, FailsUnlessMended)
{
    TUTTI_ASSERT(getenv("MENDED"));
}

TUTTI_TEST_RANKS(Ranks, AddUp, .min_ranks = 2, .max_ranks = 2, .kind = TUTTI_RANK_HOST)
{
    int value = 1;
    TUTTI_ASSERT_OK(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, self->comm, self->stream));
    TUTTI_ASSERT_EQ(value, 2);
}

TUTTI_TEST_RANKS(Anywhere, HaveACommunicator, .max_ranks = 2)
{
    TUTTI_ASSERT(self->comm);
}
