/* Plans as people save them, and plans that are wrong or too large. */
#include "suite.h"

TUTTI_TEST(Input, IsTheSameHoweverItWasSaved)
{
    PRINTS(0, "",
           "for f in runner.json matrix.json rules.testlist 'levels.yaml group.yaml'; do dry $f "
           ">\"$f.clean\" || echo $f; done\n"
           "sed -i -E '1s/^/\\xef\\xbb\\xbf/; s/^    /\\t\\t/; s/^  /\\t/; s/: /:\\t/; s/$/ \\t\\r/' *.json "
           "*.yaml\n"
           "sed -i -E '1s/^/\\xef\\xbb\\xbf/; s/ /\\t /g; s/$/ \\r/' *.testlist\n"
           "truncate -s -2 *.json *.yaml *.testlist\n"
           "for f in runner.json matrix.json rules.testlist 'levels.yaml group.yaml'; do dry $f | diff - "
           "\"$f.clean\"; done");
    PRINTS(
        0, "# s: 7\n#   timeout: 5 s\ncd /\nenv N=1.50 ON=true LD_LIBRARY_PATH=/opt/rocm/lib \\\n    /3 4\n",
        "plan '{\"name\": 7, \"binary\": 3, \"timeout\": \"5\", \"num_ranks\": 1.0, \"is_gtest\": \"False\", "
        "\"command_args\": 4, \"env_variables\": {\"N\": 1.50, \"ON\": true}}'; dry plan.json --bin-dir /");
}

#define REFUSES(message, script) PRINTS(2, "tutti: " message "\n", script)

TUTTI_TEST(Input, IsRefusedWithFileLineAndCause)
{
    REFUSES("runner.json:27: extends makes a cycle: first -> child -> first",
            "sed -i '12s/$/\"extends\": \"child\",/' runner.json; tutti suite runner.json");
    REFUSES("runner.json:27: test_configurations has no 'third'",
            "sed -i '27s/second/third/' runner.json; tutti suite runner.json");
    REFUSES("runner.json:37: test_configurations has no 'kid'",
            "sed -i '37s/child/kid/' runner.json; tutti suite runner.json");
    REFUSES("runner.json:28: command_args has a quote that is not closed",
            "sed -i \"s/words'/words/\" runner.json; tutti suite runner.json");
    REFUSES("runner.json:32: num_nodes takes an integer from 1 to 16384, not '0'",
            "sed -i 's/nodes\": 2/nodes\": 0/' runner.json; tutti suite runner.json");
    REFUSES("runner.json:31: a test needs 'name'",
            "sed -i '31s/\"name\"/\"_\"/' runner.json; tutti suite runner.json");
    REFUSES("levels.yaml:7: memory_sizes takes a size such as 8, 32K, 1M or 2G, not '2X'",
            "sed -i s/2M/2X/ levels.yaml; tutti suite levels.yaml");
    REFUSES("matrix.json:7: a variable is set as NAME=value, not as 'KEPT'",
            "sed -i s/KEPT=1/KEPT/ matrix.json; tutti suite matrix.json");
    REFUSES("l:2: the rank count after the program takes an integer from 1 to 1048576, not 'arg=1'",
            "printf 'a\\nb arg=1' >l; tutti suite l");
    MENTIONS(2, "l:1: resultTest takes one of", "echo 'a 1 resultTest=Odd' >l; tutti suite l");
    MENTIONS(2, "matrix.json:3: bad JSON", "sed -i '2s/,$//' matrix.json; tutti suite matrix.json");
    MENTIONS(2, "bad JSON", "head -c 200 matrix.json >cut.json; tutti suite cut.json");
    REFUSES("l:1: the folder '.' leads back to a list that is being read", "echo . >l; tutti suite l");
    REFUSES("l: there is no test to run", "echo '# none' >l; tutti suite l");
    REFUSES("absent: No such file or directory", "tutti suite absent");
    REFUSES("l:2: this is not UTF-8 text: it holds a zero byte", "printf 'a\\nb\\0' >l; tutti suite l");
}

/* A parser that stopped at such a byte would lose the tests after it. */
TUTTI_TEST(Input, LosesNothingAfterAByteThatIsNotUtf8)
{
    PRINTS(0, "tutti: warning: g.yaml:3: bytes that are not UTF-8 are read as U+FFFD\ng: a\ng: b\n",
           "printf 'g:\\n  a:\\n# caf\\xe9\\n  b:\\n' >g.yaml; tutti suite --list g.yaml");
}

TUTTI_TEST(Input, ReadsQuotedTextAsYamlDefinesIt)
{
    PRINTS(0,
           "g: a '' b\ng: ''''''''''''\\n\ng: c\\d\ng: e  f\ng: g h\ng: i j\n"
           "g: \"/\\A\xc3\xa9\xe2\x98\x83\xf0\x9f\x98\x80\xf0\x9f\x98\x80\xc2\xa0\n",
           "cat >g.yaml <<'END'\n"
           "g:\n"
           "  'a '''' b':\n"
           "  '''''''''''''''''''''''''\\n':\n"
           "  ? \"c\\\\\\\n    d\"\n"
           "  ? \"e\\ \n    f\"\n"
           "  ? 'g  \n    h'\n"
           "  ? \"i \\\n    j\"\n"
           "  \"\\\"\\/\\\\\\x41\\u00e9\\u2603\\U0001F600\\ud83d\\ude00\\_\":\n"
           "END\n"
           "tutti suite --list g.yaml");
}

TUTTI_TEST(Input, WarnsOfUnknownKeys)
{
    PRINTS(0, "tutti: warning: plan.json:1: the key 'timeuot' is not known here, and is ignored\ns: t\n",
           "plan '{\"name\": \"t\", \"timeuot\": 1, \"_comment\": 2}'; tutti suite --list plan.json");
    PRINTS(0, "tutti: warning: l:1: the key 'new' is not known here, and is ignored\nl: a 1 new=1\n",
           "echo 'a 1 new=1' >l; tutti suite --list l");
}

TUTTI_TEST(Input, HasLimits)
{
    REFUSES("/dev/zero: the file is larger than the limit of 8 MiB", "tutti suite /dev/zero");
    REFUSES("p.json:1: values are nested beyond the limit of 64 levels",
            "head -c 1000000 /dev/zero | tr '\\0' '[' >p.json; tutti suite p.json");
    REFUSES("p.yaml:1: values are nested beyond the limit of 64 levels",
            "head -c 1000000 /dev/zero | tr '\\0' '[' >p.yaml; tutti suite p.yaml");
    MENTIONS(2, "the file expands to more than the limit of 4000000 values",
             "echo 'a0: &a0 [x]' >p.yaml; for i in {1..40}; do echo \"a$i: &a$i [*a$((i-1)), *a$((i-1))]\"; "
             "done >>p.yaml\n"
             "tutti suite p.yaml");
    REFUSES("l:1: the line stands for more than the limit of 1000 lines",
            "printf '{a|b}%.0s' {1..10} >l; tutti suite l");
    MENTIONS(
        2, "the folders lead to more than the limit of 10000 lists",
        "mkdir -p x/x/x/x; : >x/x/x/x/l; seq 100 | sed 's/.*/x/' | tee {x,x/x,x/x/x}/l >l; tutti suite l");
    REFUSES("p.yaml:100002: there are more than the limit of 100000 tests",
            "(echo g:; seq -f '  t%g:' 100001) >p.yaml; tutti suite p.yaml");
}
