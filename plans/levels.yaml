# Tutti's own tests by level, in the group format of hip-tests. A group is a program, and a test chooses its cases.
#     tutti suite --level 0 --levels plans/definitions.yaml
---
tutti-LevelTests:
  Level.EachCollectiveAtEachSize: &every_level
    level: [0, 1, 2, 3, 4]
  Level.WarmCallsSeeNewInputs: *every_level
  Level.PairsOf16BitFloats: *every_level
  Level.PutsAndGetsInEachBlockSize:
    <<: *every_level
    tags: [gpu]

rccl-UnitTests:
  GroupCall.Different:
    <<: *level_0
    env: {UT_MAX_GPUS: 2}
  GroupCall.*: *level_1
  "*": *level_2

rccl-UnitTestsFixtures:
  Fold.KnownAnswers: *level_0
  Fold.*: *level_1
  "*": *level_2

tutti-ApiTests:
  "*": *level_2

tutti-FailureTests:
  "*":
    <<: *level_2
    tags: [failures]
  Soak.*:
    <<: *level_4
    tags: [failures]
    env: {TUTTI_TEST_SOAK_SECONDS: 3600, TUTTI_TEST_TIMEOUT: 4000}

tutti-ShmemTests:
  "*": *level_2

# With no flag for them, these take their sizes, repeats and block sizes from the level.
perf:
  all_reduce:
    <<: *every_level
    program: all_reduce_perf
    args: --ranks 2
  alltoall by puts:
    <<: *every_level
    program: alltoall_perf
    args: -t 2 -R 2 -D 3 -A 1
  all_gather: &from_level_1
    level: [1, 2, 3, 4]
    program: all_gather_perf
    args: --ranks 2
  reduce_scatter:
    <<: *from_level_1
    program: reduce_scatter_perf
  broadcast: &from_level_2
    level: [2, 3, 4]
    program: broadcast_perf
    args: --ranks 4
  alltoall:
    <<: *from_level_2
    program: alltoall_perf
  sendrecv:
    <<: *from_level_2
    program: sendrecv_perf
