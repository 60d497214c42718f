# What each level of levels.yaml means. reduction_factor is the percentage of an input space that is tried.
---
definitions:
  - &level_0 {level: 0}
  - &level_1 {level: 1}
  - &level_2 {level: 2}
  - &level_3 {level: 3}
  - &level_4 {level: 4}

cmd_options:
  level_0: # before a commit
    memory_sizes: [8, 4K, 2M]
    block_sizes: [32, 512]
    iterations: 20
    warmups: 2
    max_memory: 256M
    reduction_factor: 0.01
  level_1: # each night
    memory_sizes: [8, 1000, 48K, 768K, 12M, 64M]
    block_sizes: [32, 128, 512, 1024]
    iterations: 200
    warmups: 20
    max_memory: 1G
    reduction_factor: 1
  level_2: # before a release
    memory_sizes: [0, 8, 56, 1000, 32K, 255K, 257K, 3M, 40M, 512M]
    block_sizes: [32, 96, 160, 256, 512, 736, 1024]
    iterations: 20
    warmups: 2
    max_memory: 2G
    reduction_factor: 10
  level_3: # every type, operator and root, and every pair of 16-bit floats
    memory_sizes: [64K, 32M]
    block_sizes: [512]
    iterations: 20
    warmups: 5
    max_memory: 1G
    reduction_factor: 100
  level_4: # buffers beyond 32 bits, and an hour of random failures
    memory_sizes: [1.5G, 4.5G]
    block_sizes: [512, 1024]
    iterations: 3
    warmups: 1
    max_memory: 14G
    reduction_factor: 0.1
