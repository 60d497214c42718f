---
suite_specimens:
  Good.Passes: *smoke
  Ranks.*:
    <<: *smoke
    tags: [many]
  Bad.*:
    level: [0, 1]
    disabled: [nvidia_linux]
  Unit_of_Catch2:
