cmake_minimum_required(VERSION 3.22)
project(swimbird CXX)

option(SWIMBIRD_CUDA "Build the CUDA back end" OFF)
option(SWIMBIRD_CUDA_ON_HOST "For tests: give the addon the CUDA back end, emulated on the host" OFF)
option(SWIMBIRD_TESTS "Build the native tests" OFF)
option(SWIMBIRD_WERROR "Treat warnings as errors" OFF)
set(SWIMBIRD_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(SWIMBIRD_SANITIZE)
  add_compile_options(-fsanitize=${SWIMBIRD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SWIMBIRD_SANITIZE})
endif()
find_package(Threads REQUIRED)

add_library(swimbird_warnings INTERFACE)
target_compile_options(swimbird_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;$<$<BOOL:${SWIMBIRD_WERROR}>:-Werror>>")

# binding.gyp reads the same list.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS native/sources.txt)
file(STRINGS native/sources.txt all_sources)
function(add_layer name kind pattern)
  list(FILTER all_sources INCLUDE REGEX "^native/(${pattern})/")
  add_library(${name} ${kind} ${all_sources})
  target_include_directories(${name} PUBLIC native)
  target_link_libraries(${name} PUBLIC Threads::Threads PRIVATE swimbird_warnings)
  # Kernels say where they fuse a multiply and an add, so that the bits do not depend on the optimiser.
  target_compile_options(${name} PRIVATE -ffp-contract=off)
endfunction()

add_layer(swimbird_cpu STATIC "backend/cpu")
add_layer(swimbird_core STATIC "model|scheduler|speculation|engine|check")
target_link_libraries(swimbird_core PUBLIC swimbird_cpu)  # the self-check's reference

if(SWIMBIRD_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_subdirectory(native/backend/cuda)
endif()
if(SWIMBIRD_TESTS OR SWIMBIRD_CUDA_ON_HOST)
  enable_testing()
  add_subdirectory(native/test)
endif()

# cmake-js sets CMAKE_JS_INC. Without it, this builds the libraries and tests alone.
if(CMAKE_JS_INC)
  add_layer(swimbird MODULE "addon")
  set_target_properties(swimbird PROPERTIES PREFIX "" SUFFIX ".node")
  target_include_directories(swimbird SYSTEM PRIVATE ${CMAKE_JS_INC})
  target_compile_definitions(swimbird PRIVATE NAPI_VERSION=9 NAPI_CPP_EXCEPTIONS NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
  target_link_libraries(swimbird PRIVATE swimbird_core swimbird_cpu)
  if(SWIMBIRD_CUDA OR SWIMBIRD_CUDA_ON_HOST)
    set_source_files_properties(native/addon/device.cc PROPERTIES COMPILE_DEFINITIONS SWIMBIRD_WITH_CUDA)
    target_link_libraries(swimbird PRIVATE $<IF:$<BOOL:${SWIMBIRD_CUDA_ON_HOST}>,swimbird_cuda_host,swimbird_cuda>)
  endif()
endif()

# A package has no timers.
if(EXISTS ${PROJECT_SOURCE_DIR}/bench)
  add_executable(cpu_kernels EXCLUDE_FROM_ALL bench/kernels/cpu.cc)
  target_link_libraries(cpu_kernels PRIVATE swimbird_cpu swimbird_warnings)
endif()
