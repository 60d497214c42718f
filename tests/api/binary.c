/* What a program built against NCCL relies on, and what the library asks of the process that loads it. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "support/batch.h"
#include "support/comms.h"
#include "support/system.h"

static const char *const libraries[] = { "libtutti.so", "libnccl.so.2" };

static char *library_path(const char *name)
{
    Dl_info loaded;
    TUTTI_ASSERT(dladdr(tutti_version(), &loaded));
    return path_beside(loaded.dli_fname, name);
}

/* What a binary tool prints about one of the libraries. */
static char *library_inspect(const char *name, const char *tool, const char *flag, const char *other_flag)
{
    char *path = library_path(name);
    struct program program = program_run(WORDS(tool, flag, other_flag, path));
    TUTTI_ASSERT_MSG(program.status == 0, "%s failed: %s", tool, program.output);
    free(path);
    return program.output;
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

TUTTI_TEST(Binary, ExportsOnlyItsOwnNames)
{
    /* Under clang's coverage, GNU ld also lists the bounds of the counters' sections, though they are hidden.
     */
    const char *const *own = WORDS("nccl", "pnccl", "tutti_", "__start___llvm_prf_", "__stop___llvm_prf_");
    for (size_t i = 0; i < TUTTI_COUNT_OF(libraries); i++) {
        char *symbols = library_inspect(libraries[i], "nm", "-DP", "--defined-only"), *rest = NULL;
        TUTTI_ASSERT_CONTAINS(symbols, "ncclAllReduce ");
        for (char *line = strtok_r(symbols, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
            TUTTI_ASSERT_MSG(starts_with_any(line, own), "%s exports %s", libraries[i], line);
        free(symbols);
    }
}

#ifdef TESTS_ARE_INSTRUMENTED
#define SANITIZER_RUNTIMES , "libasan.", "libubsan.", "libtsan.", "libgcc_s."
#else
#define SANITIZER_RUNTIMES
#endif

TUTTI_TEST(Binary, NeedsOnlyTheCRuntime)
{
    const char *const *runtime =
        WORDS("libc.", "libm.", "libdl.", "libpthread.", "librt.", "ld-linux" SANITIZER_RUNTIMES);
    for (size_t i = 0; i < TUTTI_COUNT_OF(libraries); i++) {
        char *entries = library_inspect(libraries[i], "readelf", "-d", "-W");
        TUTTI_ASSERT_CONTAINS(entries, "(NEEDED)");
        for (const char *at = strstr(entries, "(NEEDED)"); at; at = strstr(at + 1, "(NEEDED)")) {
            const char *name = strchr(at, '[') + 1;
            TUTTI_ASSERT_MSG(starts_with_any(name, runtime), "%s needs %.*s", libraries[i],
                             (int)strcspn(name, "]"), name);
        }
        const char *soname = strstr(entries, "(SONAME)");
        TUTTI_ASSERT(soname && starts_with_any(strchr(soname, '[') + 1, WORDS(libraries[i])));
        free(entries);
    }
}

TUTTI_TEST_ISOLATED(Binary, AnswersToNcclsName)
{
    char *path = library_path("libnccl.so.2");
    void *library = dlopen(path, RTLD_NOW);
    TUTTI_ASSERT_MSG(library, "%s", dlerror());
    ncclResult_t (*version_get)(int *) = (ncclResult_t(*)(int *))dlsym(library, "ncclGetVersion");
    int version = 0;
    TUTTI_ASSERT(version_get && version_get(&version) == ncclSuccess);
    TUTTI_ASSERT_EQ(version, NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH));
    TUTTI_ASSERT_EQ(version, NCCL_VERSION_CODE);
    free(path);
}

TUTTI_TEST_ISOLATED(Binary, InstallsNoSignalHandler, HOST)
{
    struct sigaction before[NSIG] = { 0 };
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    struct tutti_test_rank *ranks = ranks_create_all(2, NULL);
    comm_exercise(ranks);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction after = { 0 };
        sigaction(number, NULL, &after);
        TUTTI_ASSERT_MSG(after.sa_handler == before[number].sa_handler, "signal %d has a new handler",
                         number);
    }
    ranks_destroy_all(ranks);
}

static void counting_check(const char *what, const int *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TUTTI_ASSERT_MSG(values[i] == (int)i, "constant %zu of %s is %d", i, what, values[i]);
}

#define ASSERT_COUNT_FROM_ZERO(...) \
    counting_check(#__VA_ARGS__, (int[]){ __VA_ARGS__ }, TUTTI_COUNT_OF(((int[]){ __VA_ARGS__ })))

TUTTI_TEST(Binary, ConstantsAreNccls)
{
    ASSERT_COUNT_FROM_ZERO(ncclSuccess, ncclUnhandledCudaError, ncclSystemError, ncclInternalError,
                           ncclInvalidArgument, ncclInvalidUsage, ncclRemoteError, ncclInProgress,
                           ncclTimeout, ncclNumResults);
    ASSERT_COUNT_FROM_ZERO(ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64, ncclFloat16,
                           ncclFloat32, ncclFloat64, ncclBfloat16, ncclFloat8e4m3, ncclFloat8e5m2,
                           ncclNumTypes);
    ASSERT_COUNT_FROM_ZERO(ncclChar, ncclUint8, ncclInt, ncclUint32, ncclInt64, ncclUint64, ncclHalf,
                           ncclFloat, ncclDouble);
    ASSERT_COUNT_FROM_ZERO(ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg, ncclNumOps);
    ASSERT_COUNT_FROM_ZERO(ncclScalarDevice, ncclScalarHostImmediate);
    TUTTI_ASSERT_EQ(ncclMaxRedOp, INT32_MAX);
    TUTTI_ASSERT_EQ(NCCL_SPLIT_NOCOLOR, -1);
    TUTTI_ASSERT_EQ(NCCL_VERSION(2, 8, 4), 2804);
    TUTTI_ASSERT_EQ(NCCL_VERSION(2, 9, 6), 20906);
}

TUTTI_TEST(Binary, LayoutsAreNccls)
{
    TUTTI_ASSERT_EQ(sizeof(ncclUniqueId), 128);
    TUTTI_ASSERT_EQ(_Alignof(ncclUniqueId), 1);
    TUTTI_ASSERT_EQ(sizeof(ncclResult_t) + sizeof(ncclDataType_t) + sizeof(ncclRedOp_t), 12);

#define AT(field) offsetof(ncclConfig_t, field)
    const size_t offsets[] = { AT(size),           AT(magic),        AT(version),  AT(blocking),
                               AT(cgaClusterSize), AT(minCTAs),      AT(maxCTAs),  AT(netName),
                               AT(splitShare),     AT(trafficClass), AT(commName), AT(collnetEnable),
                               AT(CTAPolicy),      AT(shrinkShare),  AT(nvlsCTAs) };
    const size_t nccls[] = { 0, 8, 12, 16, 20, 24, 28, 32, 40, 44, 48, 56, 60, 64, 68 };
    TUTTI_ASSERT_BYTES_EQ(offsets, nccls, sizeof nccls);

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    TUTTI_ASSERT_EQ(config.size, 72);
    TUTTI_ASSERT_EQ(config.magic, 0xcafebeef);
    TUTTI_ASSERT_EQ(config.version, NCCL_VERSION_CODE);
    TUTTI_ASSERT(config.blocking == INT_MIN && config.nvlsCTAs == INT_MIN && !config.netName &&
                 !config.commName);
}

TUTTI_TEST(Binary, EveryResultHasItsOwnText)
{
    for (int result = -1; result < ncclNumResults; result++)
        for (int other = -1; other < result; other++)
            TUTTI_ASSERT(
                strcmp(ncclGetErrorString((ncclResult_t)result), ncclGetErrorString((ncclResult_t)other)));
    TUTTI_ASSERT(strcmp(tutti_version(), TUTTI_VERSION) == 0);
}

/* In languages/c99.c. */
int c99_sum_of_one_rank(int value);

TUTTI_TEST(Headers, ServeC99WithoutCuda, HOST)
{
    TUTTI_ASSERT_EQ(c99_sum_of_one_rank(7), 7);
}

#ifndef TESTS_HAVE_CXX
TUTTI_TEST(Headers, ServeCxxWithoutCuda)
{
    TUTTI_TEST_SKIP("the build found no C++ compiler");
}
#endif
