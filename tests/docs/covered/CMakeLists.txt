# A project for the coverage commands of docs/suite.md, since Tutti itself would take minutes to build again.
cmake_minimum_required(VERSION 3.22)
project(Covered C)
add_executable(covered main.c)
set_target_properties(covered PROPERTIES RUNTIME_OUTPUT_DIRECTORY test)
