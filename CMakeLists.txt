cmake_minimum_required(VERSION 3.24)
project(sotguard LANGUAGES C CXX)

option(SOTGUARD_BUILD_TESTS "Build the GoogleTest binary" OFF)
option(SOTGUARD_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Most of the time for each file goes to pybind11's headers, so files are compiled in batches.
option(CMAKE_UNITY_BUILD "Compile several files at once" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 18)

# A hit crosses several source files, so release builds optimise at link time.
if(NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(pybind11 3.0 CONFIG REQUIRED)

# Everything but the bindings, shared by the module and the GoogleTest binary.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/*.cc cpp/*.c)
list(FILTER core_sources EXCLUDE REGEX "/cpp/bind[^/]*\\.cc$")
add_library(sotguard_core OBJECT ${core_sources})
target_include_directories(sotguard_core PUBLIC cpp)
target_link_libraries(sotguard_core PUBLIC pybind11::pybind11 Python::NumPy)
target_compile_options(sotguard_core PUBLIC -Wall -Wextra -fno-strict-aliasing -fno-plt)
# The module changes pybind11's base class, so it must not share that with other extensions.
target_compile_definitions(sotguard_core PUBLIC PYBIND11_COMPILER_TYPE="sotguard")
# A replay's few kinds of step are told apart faster by comparing than by an indirect jump.
target_compile_options(sotguard_core PUBLIC -fno-jump-tables)
# supported.h comes first, so that its message is the first error on an unsupported interpreter.
target_compile_options(sotguard_core PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:--include=${PROJECT_SOURCE_DIR}/cpp/cpython/supported.h>")
# This file defines NumPy's table of functions, which the others only declare.
set_source_files_properties(cpp/match/numpy_api.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(SOTGUARD_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_options(sotguard_core PUBLIC ${sanitizers})
  target_link_options(sotguard_core PUBLIC ${sanitizers})
endif()

file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bind*.cc)
Python_add_library(_core MODULE WITH_SOABI ${binding_sources})
target_link_libraries(_core PRIVATE sotguard_core)
install(TARGETS _core DESTINATION sotguard)

if(SOTGUARD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
