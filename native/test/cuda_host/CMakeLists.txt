# The real CUDA back end, kernels included, compiled as C++ against stand-ins for the runtime, cuBLASLt and the
# hand-written instructions. It needs no toolkit, and is for tests alone.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  return()
endif()

include(../../backend/cuda/sources.cmake)
set_source_files_properties(${cuda_kernel_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-xc++")
set_source_files_properties(cublas_lt.cc instructions.cc PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(fiber.cc threads.cc PROPERTIES COMPILE_OPTIONS -O2)

add_library(swimbird_cuda_host STATIC
  ${cuda_host_sources} ${cuda_kernel_sources} cublas_lt.cc fiber.cc instructions.cc runtime.cc threads.cc)
set_target_properties(swimbird_cuda_host PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(swimbird_cuda_host PUBLIC include ../..)
target_link_libraries(swimbird_cuda_host PRIVATE swimbird_warnings)
target_compile_options(swimbird_cuda_host PRIVATE -fno-strict-aliasing -fcf-protection=none -Wno-unknown-pragmas)

if(SWIMBIRD_TESTS)
  find_package(GTest REQUIRED)
  add_executable(cuda_backend_test backend_test.cc engine_test.cc ../check/check_test.cc ../engine/tiny_model.cc)
  target_link_libraries(cuda_backend_test PRIVATE
    swimbird_core swimbird_cpu swimbird_cuda_host swimbird_warnings GTest::gtest_main)
  target_compile_options(cuda_backend_test PRIVATE -Wno-missing-field-initializers)
  add_test(NAME cuda_backend COMMAND cuda_backend_test)
endif()
