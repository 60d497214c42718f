/* Jobs on several machines, which are network namespaces: how they meet, and what a partition does. */
#include "shell.h"

/* Runs `script` beside the machines of a placement. `rank R` runs one rank on its machine, `job` runs all,
 * and `on M COMMAND...` runs a command on a machine. Rank 0's machine is 10.1.0.1. */
#define ON(placement, script)                                                                            \
    "cat >script <<'END'\n"                                                                              \
    "IFS=, read -ra places <<<$TUTTI_TEST_MACHINES; PATH+=:/usr/sbin:/sbin; steady=$BUILD/test/steady\n" \
    "export NCCL_DEBUG=NONE TUTTI_TIMEOUT=40s\n"                                                         \
    "on() { ip netns exec m$1 \"${@:2}\"; }\n"                                                           \
    "rank() { on ${places[$1]##*m} env TUTTI_RANKS=${#places[@]} TUTTI_RANK=$1 \"${@:2}\" $steady; }\n"  \
    "job() { for r in ${!places[@]}; do rank $r \"$@\" & done; wait; }\n" script "\nEND\n"               \
    "\"$SOURCE/scripts/with_machines.sh\" " placement " bash script"

#define NAMED "NCCL_COMM_ID=10.1.0.1:7000"
#define CLUSTER .env = { "NCCL_SOCKET_IFNAME", "NCCL_COMM_ID", "NCCL_HOSTID", "NCCL_NET", "FI_PROVIDER" }

static void need_machines(void)
{
    if (shell_run(ON("0", "on 0 true")).status != 0)
        TUTTI_TEST_SKIP("needs to make network namespaces");
}

static void need_fabric(void)
{
    need_machines();
    if (shell_run("tutti info | grep 'libfabric [0-9.]*$'").status != 0)
        TUTTI_TEST_SKIP("needs libfabric");
}

TUTTI_TEST(Cluster, MeetsByAnIdDespiteADecoyBridge, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "machines 0 1 0 2 1 1\n", ON("0,1,0,2,1,1", "job ID_FILE=id"));
}

TUTTI_TEST(Cluster, MeetsAtANamedAddressInAnyOrder, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "machines 0 1 1\n",
                  ON("0,1,1", "export " NAMED "; rank 2 & rank 1 & sleep 1.5; rank 0; wait"));
}

TUTTI_TEST(Cluster, MeetsAtANamedAddressAgainAndAgain, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "machines 0 1 1 1\n", ON("0,1,1,1", "job WARM_UPS=40 " NAMED));
    ASSERT_PRINTS(0, "machines 0 0 0 0\n", ON("0,0,0,0", "job WARM_UPS=200 " NAMED));
}

TUTTI_TEST(Cluster, MeetsAtAHostThatRanksNameDifferently, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "machines 0 1\n",
                  ON("0,1", "rank 0 NCCL_COMM_ID=127.0.0.1:7000 & rank 1 " NAMED "; wait"));
}

TUTTI_TEST(Cluster, DeliversOverASlowLinkWhatARankSentBeforeItLeft, CLUSTER)
{
    need_machines();
    if (shell_run(ON("0", "on 0 tc qdisc add dev lan0 root tbf rate 1mbit burst 64k latency 50ms")).status !=
        0)
        TUTTI_TEST_SKIP("needs a kernel that can limit a link's rate");
    ASSERT_PRINTS(0, "machines 0 1 1\nmachines 0 1 1\n",
                  ON("0,1,1", "on 0 tc qdisc add dev lan0 root tbf rate 16mbit burst 64k latency 50ms\n"
                              "job PARTING=exit " NAMED "; job PARTING=destroy " NAMED));
    /* The farewell has a connection of its own, and overtakes what the other has buffered. */
    ASSERT_PRINTS(0, "machines 0 1\n",
                  ON("0,1", "on 0 tc qdisc add dev lan0 root tbf rate 16mbit burst 64k latency 50ms\n"
                            "on 0 sh -c 'echo 4194304 4194304 4194304 >/proc/sys/net/ipv4/tcp_wmem'\n"
                            "job PARTING=exit LONG_LAST=1 " NAMED));
}

TUTTI_TEST(Cluster, FailsACallThatComesAfterTheExit, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "2\n", ON("0,1", "job LAST_WORD=1 " NAMED " | grep -c 'had closed the network'"));
}

TUTTI_TEST(Cluster, MeetsThroughATreeWhenThereAreMany, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "machines 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19\n",
                  ON("$(seq -s, 0 19)", "job ID_FILE=id"));
}

/* From about this many, an all-to-all's vector outgrows what a rank gives to a round. */
TUTTI_TEST(Cluster, SumsRightWithHundredsOfRanksOnAMachine, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "191\n", ON("$(printf 0,%%.0s {1..189})1", "job " NAMED " | wc -w"));
}

TUTTI_TEST(Cluster, RunsOverIpv6Alone, CLUSTER)
{
    need_machines();
    if (shell_run("test -e /proc/net/if_inet6").status != 0)
        TUTTI_TEST_SKIP("needs a kernel with IPv6");
    ASSERT_PRINTS(0, "machines 0 1\nmachines 0 1\n",
                  ON("0,1", "for m in 0 1; do on $m ip -4 address flush scope global\n"
                            "    on $m ip address add fd00::$((m + 1))/64 dev lan0 nodad; done\n"
                            "job ID_FILE=id; job 'NCCL_COMM_ID=[fd00::1]:7000'"));
}

TUTTI_TEST(Cluster, CopesWithAHostNameThatIsLoopbackAtHome, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "machines 0 0 1\n",
                  ON("0,0,1", "echo 127.0.1.1 head >0; cp 0 1; echo 10.1.0.1 head >2\n"
                              "job NCCL_COMM_ID=head:7000 unshare -m "
                              "sh -c 'mount --bind $PWD/$TUTTI_RANK /etc/hosts && exec $0'"));
}

TUTTI_TEST(Cluster, UsesTheInterfacesThatItIsTold, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "machines 0 1\nmachines 0 1\nmachines 0 1\n",
                  ON("0,1", "for names in ib,la =lan0 ^decoy; do "
                            "job ID_FILE=id$names NCCL_SOCKET_IFNAME=$names; done"));
    ASSERT_MENTIONS(1, "NCCL_SOCKET_IFNAME is \"=lan\", which leaves no interface",
                    ON("0,1", "rank 0 ID_FILE=id NCCL_SOCKET_IFNAME==lan"));
}

TUTTI_TEST(Cluster, ListsTheAddressesThatItCouldNotReach, CLUSTER)
{
    need_machines();
    struct shell_result result =
        shell_run(ON("0,1", "export ID_FILE=id; rank 0 NCCL_SOCKET_IFNAME=decoy TUTTI_TIMEOUT=100ms >log &\n"
                            "rank 1; wait"));
    shell_check(__FILE__, __LINE__, result, 0, " 10.9.0.1 (Connection refused). NCCL_SOCKET_IFNAME", false);
    TUTTI_ASSERT(result.seconds < 15);
    ASSERT_MENTIONS(1, "could not reach rank 0, at port 7000 of 10.1.0.99 (",
                    ON("0,1", "rank 1 NCCL_COMM_ID=10.1.0.99:7000"));
    ASSERT_MENTIONS(1, "must give HOST:PORT", ON("0,1", "rank 1 NCCL_COMM_ID=10.1.0.1"));
}

TUTTI_TEST(Cluster, KeepsStrangersOutAndThenStopsListening, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "impostor failed\n0\nmachines 0 1\n",
                  ON("0,1", "export " NAMED " TUTTI_JOB=$(printf %%064d 1); rank 0 >log &\n"
                            "until exec 3<>/dev/tcp/10.1.0.1/7000; do sleep 0.01; done 2>/dev/null\n"
                            "for _ in {1..100}; do exec {silent}<>/dev/tcp/10.1.0.1/7000; done\n"
                            "for n in 1 8 80 100000; do seq $n >/dev/tcp/10.1.0.1/7000; done 2>/dev/null\n"
                            "rank 1 TUTTI_JOB=$(printf %%064d 2) TUTTI_TIMEOUT=1s >/dev/null ||\n"
                            "    echo impostor failed\n"
                            "rank 1; wait; wc -c <&3 2>/dev/null; cat log"));
    ASSERT_PRINTS(0, "closed\n",
                  ON("0,1",
                     "job " NAMED " UNTIL_FAILURE=1 sh -c 'echo $$ >$TUTTI_RANK.pid; exec $0' >log &\n"
                     "until test -e 0.ready; do sleep 0.01; done\n"
                     "for _ in {1..2000}; do (: </dev/tcp/10.1.0.1/7000) 2>/dev/null ||\n"
                     "    { echo closed; break; }; sleep 0.01; done; kill $(<1.pid); wait") " 2>/dev/null");
}

/* Runs the rest of its command on a machine that seems to have an RDMA adapter. */
#define WITH_ADAPTER \
    " unshare -m sh -c 'mount -t tmpfs none /sys/class && mkdir -p /sys/class/infiniband/hca0 && exec $0'"

TUTTI_TEST(Cluster, NeedsLibfabricOnlyIfAskedForIt, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(
        0, "machines 0 1\n2\n2\nmachines 0 1\n",
        ON("0,1",
           "touch libfabric.so.1; export LD_LIBRARY_PATH=$PWD NCCL_DEBUG=WARN " NAMED "\n"
           "job 2>&1 | grep -v version\n"
           "NCCL_DEBUG=NONE job FI_PROVIDER=tcp | grep -c 'FI_PROVIDER is set, but .*install libfabric'\n"
           "job" WITH_ADAPTER " 2>&1 | grep -c 'uses TCP since .*install libfabric'\n"
           "job NCCL_NET=Socket FI_PROVIDER=tcp" WITH_ADAPTER " 2>&1 | grep -v version"));
}

TUTTI_TEST(Cluster, KeepsToTcpIfLibfabricDrivesNoAdapter, CLUSTER)
{
    need_fabric();
    ASSERT_PRINTS(0, "2\n2\n",
                  ON("0,1",
                     "job NCCL_DEBUG=INFO " NAMED WITH_ADAPTER " >log 2>&1; grep -c 'over plain TCP' log\n"
                     "grep -c 'uses TCP since libfabric has no provider' log"));
    ASSERT_MENTIONS(0, "rank 1 has libfabric's provider tcp",
                    ON("0,1", "export " NAMED "; rank 0 & rank 1 FI_PROVIDER=tcp; wait"));
}

TUTTI_TEST(Cluster, RunsOnALayeredProvider, CLUSTER)
{
    need_fabric();
    ASSERT_PRINTS(0, "machines 0 1 2\n", ON("0,1,2", "job ID_FILE=id 'FI_PROVIDER=tcp;ofi_rxm'"));
    ASSERT_MENTIONS(0, "see FI_PROVIDER", ON("0,1", "job ID_FILE=id FI_PROVIDER=absent"));
}

TUTTI_TEST(Cluster, RunsProgramsOnWindows, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "0 puts mixed\n0 hybrid mixed\n3\n",
                  ON("0,1,0",
                     "export " NAMED " TUTTI_DEVICE=none; for way in 3 4; do\n"
                     "    steady=\"tutti perf alltoall -R 2 -D $way -V 2 -A 1 -b 1M -e 1M -n 2\" job |\n"
                     "        awk '!/^#/ { print $9, $14, $15 }'; done\n"
                     "steady=$BUILD/examples/experts job | grep -c '96 of 96 tokens are right'"));
}

TUTTI_TEST(Cluster, NamesAPartitionAndShrinks, CLUSTER)
{
    need_machines();
    shell_need_command("nft");
    ASSERT_PRINTS(
        0, "3\nmachines 0 1 0\nin time\n",
        ON("0,1,0,2",
           "export " NAMED " UNTIL_FAILURE=1\n"
           "rank 3 sh -c 'echo $$ >pid; exec $0' &>/dev/null &\n"
           "for r in 0 1 2; do rank $r >$r.log & survivors+=($!); done\n"
           "until test -e 0.ready -a -e 1.ready -a -e 2.ready -a -e 3.ready; do sleep 0.01; done\n"
           "on 2 nft 'table inet cut { chain in { type filter hook input priority 0; "
           "iif lan0 drop; }; chain out { type filter hook output priority 0; oif lan0 drop; }; }'\n"
           "SECONDS=0; wait ${survivors[@]}; took=$SECONDS; kill $(<pid) 2>/dev/null; wait\n"
           "cat ?.log | grep -c 'rank 3 .*cannot be reached'; tail -n 1 0.log\n"
           "((took < 30)) && echo in time"));
}

/* ---- Launchers ---- */

#define WITH_MPI \
    .env = { "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "NCCL_SOCKET_IFNAME" }
#define HOSTS "10.1.0.1:2,10.1.0.2:2 -n 4 "
#define PROGRAMS                                                                     \
    "launch $steady; launch $BUILD/test/rccl-UnitTestsMPI | grep -o '. passed, 0'\n" \
    "launch $BUILD/bin/tutti perf alltoall -b 1K -e 1M -f 1024 -n 2 | grep -o 'values : 0 OK'"
#define OUTPUT "machines 0 0 1 1\n4 passed, 0\nvalues : 0 OK\n"

/* mpirun warns if its agent has started before it could set that one's process group. */
TUTTI_TEST(Launchers, OpenMpi, WITH_MPI)
{
    need_machines();
    shell_need_command("mpirun.openmpi");
    ASSERT_PRINTS(0, OUTPUT,
                  ON("0,1", "export TMPDIR=$PWD\n"
                            "launch() { mpirun.openmpi --mca plm_rsh_agent $SOURCE/scripts/on_machine.sh "
                            "--mca oob_tcp_if_include 10.1.0.0/24 --bind-to none -H " HOSTS "\"$@\" 2>&1 |\n"
                            "    grep -v 'plm:rsh: Warning: setpgid'; }\n" PROGRAMS));
}

TUTTI_TEST(Launchers, Mpich, WITH_MPI)
{
    need_machines();
    shell_need_command("mpiexec.mpich");
    ASSERT_PRINTS(0, OUTPUT,
                  ON("0,1",
                     "launch() { mpiexec.mpich -launcher ssh -launcher-exec $SOURCE/scripts/on_machine.sh "
                     "-localhost 10.1.0.254 -hosts " HOSTS "\"$@\"; }\n" PROGRAMS));
}

TUTTI_TEST(Launchers, ThatOnlySetVariables, CLUSTER)
{
    need_machines();
    ASSERT_PRINTS(0, "machines 0 1\nmachines 0 1\n",
                  ON("0,1", "for r in 0 1; do on $r env RANK=$r WORLD_SIZE=2 LOCAL_WORLD_SIZE=1 "
                            "MASTER_ADDR=10.1.0.1 MASTER_PORT=7000 $steady & done; wait\n"
                            "for r in 0 1; do on $r env SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=2 " NAMED
                            " $steady & done; wait"));
    ASSERT_MENTIONS(1, "use srun --mpi=pmix", "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 \"$BUILD/test/steady\"");
}
