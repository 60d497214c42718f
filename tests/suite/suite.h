/* suite.h: runs scripts as ../tools/shell.h does, with the functions of helpers.sh. */
#ifndef TUTTI_TESTS_SUITE_SUITE_H
#define TUTTI_TESTS_SUITE_SUITE_H

#include "../tools/shell.h"

#define HELPED(script) ". \"$SOURCE/tests/suite/helpers.sh\"\n%s", script

#define PRINTS(status, text, script) ASSERT_PRINTS(status, text, HELPED(script))
#define MENTIONS(status, text, script) ASSERT_MENTIONS(status, text, HELPED(script))

/* Skips the case unless the script succeeds. */
#define NEED(what, script)                         \
    do {                                           \
        if (shell_run(HELPED(script)).status != 0) \
            TUTTI_TEST_SKIP("needs " what);        \
    } while (0)

#endif
