find_package(Python REQUIRED COMPONENTS Interpreter Development.Embed)

# An installed GoogleTest if there is one, else a download.
include(FetchContent)
set(INSTALL_GTEST OFF)
set(BUILD_GMOCK OFF)
FetchContent_Declare(googletest
  GIT_REPOSITORY https://github.com/google/googletest.git
  GIT_TAG v1.17.0
  GIT_SHALLOW ON
  FIND_PACKAGE_ARGS NAMES GTest)
FetchContent_MakeAvailable(googletest)

file(GLOB test_sources CONFIGURE_DEPENDS *.cc)
add_executable(sotguard_tests ${test_sources})
target_link_libraries(sotguard_tests PRIVATE sotguard_core Python::Python GTest::gtest)
target_compile_definitions(sotguard_tests PRIVATE PYTHON_EXECUTABLE="${Python_EXECUTABLE}")
# With a static libpython, NumPy finds the C API in this binary.
set_target_properties(sotguard_tests PROPERTIES ENABLE_EXPORTS ON)

include(GoogleTest)
gtest_discover_tests(sotguard_tests DISCOVERY_MODE PRE_TEST)
