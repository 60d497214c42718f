#!/bin/bash
# Runs a command with TUTTI_TEST_MACHINES set to a placement of ranks, such as 0,1,0,2.
# The machines are network namespaces on a private bridge, or names on loopback where those are not permitted.
# usage: with_machines.sh PLACEMENT COMMAND...
set -euo pipefail
PATH+=:/usr/sbin:/sbin

if [[ $1 != --inside ]]; then
    enter=(unshare --net --mount)
    ((EUID == 0)) || enter+=(--map-root-user)
    if "${enter[@]}" sh -c 'mount -t tmpfs none /run && ip netns add far && ip link add switch type bridge &&
        ip link add port type veth peer name lan0 netns far' 2>/dev/null; then
        exec "${enter[@]}" "$0" --inside "$@"
    fi
    echo "Network namespaces are not permitted here, so the machines differ only in NCCL_HOSTID."
    TUTTI_TEST_MACHINES=$1 NCCL_SOCKET_IFNAME=lo exec "${@:2}"
fi

mount -t tmpfs none /run
# libfabric reads the kernel's symbols twice in each process, for 0.1 s. Tests hide them, and benchmarks do not.
[[ ! ${TUTTI_TEST_HIDES_KALLSYMS-} || ! -e /proc/kallsyms ]] || mount --bind /dev/null /proc/kallsyms
ip -batch - <<<$'link set lo up\nlink add switch up type bridge\naddress add 10.1.0.254/24 dev switch'
IFS=, read -ra placement <<<"$2"
for machine in $(printf '%s\n' "${placement[@]}" | sort -u); do
    ip netns add "m$machine"
    # Like a container engine's bridge, the decoy has the same address everywhere. It is listed first.
    ip -n "m$machine" link add decoy up type bridge
    ip link add "port$machine" up master switch type veth peer name lan0 netns "m$machine"
    # Every kernel has Reno. A host's BBR would pace long messages by its own guess, at half the speed or less.
    ip -n "m$machine" -batch - <<END
link set lo up
link set lan0 up
address add 10.9.0.1/16 dev decoy
address add 10.1.0.$((machine + 1))/24 dev lan0
route replace 10.1.0.0/24 dev lan0 congctl reno
END
done
paths=("${placement[@]/#//run/netns/m}")
TUTTI_TEST_MACHINES=$(IFS=, && echo "${paths[*]}") exec "${@:3}"
