/* The versions that the library reports. */
#include <stdio.h>
#include <string.h>

#include "support/comms.h"

TUTTI_TEST(VersionInfoTests, TheCodePacksMajorMinorAndPatch)
{
    int code = 0;
    TUTTI_ASSERT_OK(ncclGetVersion(&code));
    TUTTI_ASSERT_EQ(code / 10000, NCCL_MAJOR);
    TUTTI_ASSERT_EQ(code / 100 % 100, NCCL_MINOR);
    TUTTI_ASSERT_EQ(code % 100, NCCL_PATCH);
    /* Up to 2.8, NCCL gave the minor number one digit. */
    TUTTI_ASSERT_EQ(NCCL_VERSION(2, 8, 4), 2804);
    TUTTI_ASSERT_EQ(NCCL_VERSION(2, 9, 6), 20906);
    TUTTI_ASSERT_EQ(NCCL_VERSION(3, 0, 1), 30001);
}

TUTTI_TEST(VersionInfoTests, TheBannerNamesBothVersionsOnce, HOST)
{
    char banner[100];
    snprintf(banner, sizeof banner, "NCCL version %d.%d.%d, by Tutti %s\n", NCCL_MAJOR, NCCL_MINOR,
             NCCL_PATCH, TUTTI_VERSION);
    TUTTI_ASSERT_EQ(strcmp(tutti_version(), TUTTI_VERSION), 0);
    struct tutti_test_log *log = tutti_test_log_begin("VERSION", NULL);
    ranks_destroy_all(ranks_create_all(2, NULL));
    ranks_destroy_all(ranks_create_all(1, NULL));
    const char *text = tutti_test_log_text(log);
    TUTTI_ASSERT_CONTAINS(text, banner);
    TUTTI_ASSERT_EQ(strchr(text, '\n') - text, strlen(text) - 1);
    tutti_test_log_end(log);
}
