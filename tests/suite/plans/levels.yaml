---
definitions:
  smoke: &smoke
    level: 0
cmd_options:
  level_0:
    memory_sizes: [64, 1.5k, 2M]
    block_sizes: [32, 256]
    iterations: 3
    warmups: 1
    max_memory: 8G
    reduction_factor: 0.1
  level_2:
    iterations: 9
