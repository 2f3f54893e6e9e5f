add_subdirectory(cuda_host)
if(NOT SWIMBIRD_TESTS)
  return()
endif()

# A cross build cannot link the host's GoogleTest, so it names the sources.
if(SWIMBIRD_GTEST_SOURCE)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  add_subdirectory(${SWIMBIRD_GTEST_SOURCE} googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()
add_subdirectory(ops)

add_ops_program(ops_test_avx512_emulated cpu/emulated_avx512.cc swimbird_cpu)
target_compile_options(ops_test_avx512_emulated PRIVATE -Wno-psabi -O1)
add_test(NAME ops_avx512_emulated COMMAND ops_test_avx512_emulated)

# What the CPU's instruction sets promise beyond the operations' contract.
add_library(cpu_suite OBJECT cpu/attention_bits_test.cc cpu/weight_formats_test.cc)
target_link_libraries(cpu_suite PUBLIC ops_suite)
target_link_libraries(ops_test PRIVATE cpu_suite)
target_link_libraries(ops_test_avx512_emulated PRIVATE cpu_suite)

add_executable(engine_test
  cpu/resize_test.cc cpu/thread_pool_test.cc
  engine/engine_test.cc engine/fairness_test.cc engine/scheduler_test.cc engine/speculator_test.cc
  engine/tiny_model.cc)
target_compile_options(engine_test PRIVATE -Wno-missing-field-initializers -O1)
target_link_libraries(engine_test PRIVATE swimbird_core swimbird_cpu swimbird_warnings GTest::gtest_main)
add_test(NAME engine COMMAND engine_test)
