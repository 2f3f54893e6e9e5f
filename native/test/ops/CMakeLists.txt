# One suite, compiled once, and one program for each family of back ends.
add_library(ops_suite OBJECT
  attention_test.cc fixture.cc linear_test.cc normed_linear_test.cc rows_test.cc sample_test.cc stream_test.cc
  ../../check/oracle.cc)
target_include_directories(ops_suite PUBLIC ../..)
target_link_libraries(ops_suite PUBLIC GTest::gtest_main swimbird_warnings)
target_compile_options(ops_suite PUBLIC -Wno-missing-field-initializers)

function(add_ops_program name targets backend)
  add_executable(${name} ${targets})
  target_link_libraries(${name} PRIVATE ops_suite ${backend})
endfunction()

add_ops_program(ops_test targets_cpu.cc swimbird_cpu)
add_test(NAME ops COMMAND ops_test)

if(TARGET swimbird_cuda_host)
  add_ops_program(ops_test_cuda_host targets_cuda.cc swimbird_cuda_host)
  target_compile_definitions(ops_test_cuda_host PRIVATE SB_REAL_DEVICE=false)
  add_test(NAME ops_cuda_host COMMAND ops_test_cuda_host)
endif()

# It fails without a GPU, so it is built here and run by scripts/gpu.
if(TARGET swimbird_cuda)
  add_ops_program(ops_test_cuda targets_cuda.cc swimbird_cuda)
  target_compile_definitions(ops_test_cuda PRIVATE SB_REAL_DEVICE=true)
endif()
