/* The build step and the coverage report, on a project of one function. */
#include "suite.h"

#define PROJECT                                                                                          \
    "mkdir -p build; echo mine >build/CMakeCache.txt; export CMAKE_GENERATOR=\n"                         \
    "echo 'int main(int count, char **words) { return count > 5 && words; }' >main.c\n"                  \
    "printf '%s\\n' 'cmake_minimum_required(VERSION 3.22)' 'project(p C)' 'add_executable(p main.c)' "   \
    "'set_target_properties(p PROPERTIES RUNTIME_OUTPUT_DIRECTORY test)' >CMakeLists.txt\n"              \
    "with() { plan '{\"name\": \"t\", \"binary\": \"p\"}'; sed -i \"s|^{|{\\\"build_configuration\\\": " \
    "{$1},|\" plan.json; }\n"

#define COVERED "passed configure\npassed build\npassed t\n"

TUTTI_TEST(Build, ReportsGccCoverageFromAFolderOfItsOwn)
{
    NEED("gcc and gcovr", "hash gcc gcovr");
    PRINTS(0, COVERED "passed report coverage\n1 passed, 0 failed, 0 skipped\nmine\nmain.c 100%\n",
           PROJECT
           "with '\"cmake_options\": {\"CMAKE_C_FLAGS\": \"--coverage\", \"CMAKE_BUILD_TYPE\": \"Debug\"}, "
           "\"env_variables\": {\"CC\": \"gcc\"}'\n"
           "run plan.json --coverage-report; cat build/CMakeCache.txt; test -x build/suite-debug/test/p &&\n"
           "awk '/main.c/ { print $1, $4 }' out/coverage/summary.txt");
}

TUTTI_TEST(Build, ReportsClangCoverage)
{
    NEED("clang and llvm-cov",
         "hash llvm-cov llvm-profdata && echo 'int main() {}' | clang -fprofile-instr-generate -x c -");
    PRINTS(0, COVERED "passed merge profiles\npassed report coverage\n1 passed, 0 failed, 0 skipped\n",
           PROJECT "with '\"env_variables\": {\"CC\": \"clang\", \"CFLAGS\": \"-fprofile-instr-generate "
                   "-fcoverage-mapping\"}'\n"
                   "run plan.json --coverage-report; grep -q main.c out/coverage/index.html");
}

TUTTI_TEST(Build, LeavesTheFoldersOfOthersAlone)
{
    MENTIONS(2, "/build, which it did not make",
             PROJECT "with; tutti suite plan.json --build --build-dir build");
    MENTIONS(2, "/build/release, which it did not make",
             PROJECT "with; cp programs/say install.sh; mkdir build/release; touch build/release/mine\n"
                     "tutti suite plan.json --build");
    PRINTS(0, "CMakeCache.txt\n", PROJECT "with; run plan.json >/dev/null; ls build");
}

TUTTI_TEST(Build, ThatFailsRunsNoTest)
{
    PRINTS(1, "failed build: exit status 9\n0 passed, 1 failed, 1 skipped\n",
           PROJECT "with '\"install_flags\": [\"9\"]'; cp programs/say install.sh; run plan.json --build");
}
