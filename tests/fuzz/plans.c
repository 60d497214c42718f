/* libFuzzer's entry point for the readers of test plans. `make fuzz` builds and runs it.
 *
 * It is built with -D_exit=refuse, so that a refusal comes back here. The readers start no program. */
#include <assert.h>
#include <setjmp.h>
#include <string.h>

#include "cli/args.h"
#include "cli/suite/load.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
_Noreturn void refuse(int status);

static jmp_buf refused;

void refuse(int status)
{
    assert(status == TUTTI_EXIT_USAGE);
    longjmp(refused, 1);
}

/* All that args.c wants of the library. */
const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return "";
}

static int count_gpus(void)
{
    return 2;
}

static void check_tests(struct tutti_suite_tests tests)
{
    for (size_t i = 0; i < tests.count; i++) {
        const struct tutti_suite_test *test = tests.items[i];
        assert(test->suite && test->name && test->description && test->program && test->timeout >= 0);
        assert(test->launch.ranks >= 1 && (test->launch.ranks == 1 || test->launch.launcher));
        for (size_t j = 0; j < test->environment.count; j++)
            assert(*test->environment.pairs[j].key && !strchr(test->environment.pairs[j].key, '='));

        /* Quoting for a shell is undone by reading as a shell does. */
        for (size_t j = 0; j < test->arguments.count; j++) {
            struct tutti_words words = { 0 };
            assert(tutti_words_unquote(&words, tutti_word_quote(test->arguments.items[j])));
            assert(words.count == 1 && strcmp(words.items[0], test->arguments.items[j]) == 0);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    if (setjmp(refused) == 0) {
        struct tutti_suite_options options = {
            .platforms = "linux", .level = -1, .builds = bytes % 2, .system = "lab"
        };
        struct tutti_suite suite = { .options = &options, .count_gpus = count_gpus };
        tutti_suite_read(&suite, "/nowhere/plan", tutti_text_copy((const char *)data, bytes));
        check_tests(suite.tests);
        check_tests(suite.steps);
    }
    tutti_pool_rewind(0);
    return 0;
}
