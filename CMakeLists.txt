cmake_minimum_required(VERSION 3.25)
project(quark VERSION 0.1.0 LANGUAGES CXX)

option(QUARK_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(QUARK_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(QUARK_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(QUARK_CCACHE ccache)
if(PROJECT_IS_TOP_LEVEL AND QUARK_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, checkouts share their objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${QUARK_CCACHE})
endif()

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

if(QUARK_BUILD_TESTS)
  enable_testing()
  quark_benchmarks()
endif()

quark_layer(core fmt::fmt Threads::Threads)
quark_layer(platform quark_core ${CMAKE_DL_LIBS})
quark_layer(ir quark_core)
quark_layer(lang quark_ir)
quark_layer(codegen quark_ir)
quark_layer(sim quark_ir)
quark_layer(runtime quark_platform quark_codegen quark_sim)
quark_layer(ops quark_runtime quark_lang hwy::hwy)
quark_layer(io quark_platform nlohmann_json::nlohmann_json ${QUARK_YAML_CPP}
               png::png jpeg::jpeg webpdemux::webpdemux exif::exif)
target_include_directories(quark_io SYSTEM PRIVATE ${QUARK_XXHASH_INCLUDE_DIR})
quark_layer(models quark_ops quark_io)
quark_layer(engine quark_models)

if(QUARK_BUILD_TESTS)
  # These write the kernels that they test with in the kernel language, and simulate them.
  foreach(layer ir lang codegen sim runtime)
    target_link_libraries(${layer}_tests PRIVATE quark_lang quark_sim)
  endforeach()
  include(cmake/metal_emulator.cmake)
  quark_tests(metal quark_engine)
endif()

include(cmake/server.cmake)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS apps/cli/*.cpp)
add_executable(quark ${cli_sources})
target_include_directories(quark PRIVATE apps/cli)
target_link_libraries(quark PRIVATE quark_server CLI11::CLI11 CURL::libcurl OpenSSL::Crypto)
target_compile_definitions(quark PRIVATE QUARK_VERSION="${PROJECT_VERSION}")
# Parsing arguments takes no time, but optimising CLI11 does.
set_source_files_properties(apps/cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS quark)

if(QUARK_BUILD_PYTHON)
  include(cmake/python.cmake)
endif()
if(NOT SKBUILD)
  include(cmake/package.cmake)
endif()

if(QUARK_BUILD_TESTS)
  add_subdirectory(examples)
  quark_tests(c quark::quark)
  quark_tests(cli quark_engine)
  add_dependencies(cli_tests quark)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  quark_script_test(hub tests/cli/hub_test.py)
  quark_script_test(package tests/package/cmake_test.py)
  if(QUARK_BUILD_PYTHON)
    quark_script_test(python -m pytest tests/python)
    quark_script_test(server -m pytest tests/server --ignore tests/server/ray_test.py)
    quark_script_test(ray -m pytest tests/server/ray_test.py)
    quark_script_test(wheel tests/package/wheel_test.py)
    set_tests_properties(python server ray PROPERTIES COST 1)
  endif()
  set_tests_properties(engine PROPERTIES COST 2)  # The longest start first.
endif()

# The library looks for the demo in share/ beside the program's bin/, in a build tree too.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/quark/models)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/models/demo ${PROJECT_BINARY_DIR}/share/quark/models/demo
     SYMBOLIC)
install(DIRECTORY models/demo DESTINATION share/quark/models)
install(FILES LICENSE DESTINATION share/doc/quark)
