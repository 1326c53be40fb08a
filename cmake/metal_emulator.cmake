# The library that tests use for Metal on Linux. Without clang or Boost.Context, those tests skip.
find_program(QUARK_CLANG NAMES clang++-19 clang++)
find_package(boost_context CONFIG QUIET)
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR NOT QUARK_CLANG OR NOT boost_context_FOUND)
  return()
endif()

set(folder ${PROJECT_SOURCE_DIR}/tests/metal_emulator)
file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
add_library(metal_emulator MODULE ${sources})
set_target_properties(metal_emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(metal_emulator PRIVATE tests ${folder}/include)
target_compile_definitions(metal_emulator PRIVATE
  EMULATOR_CLANG="${QUARK_CLANG}" EMULATOR_INCLUDE="${folder}/include")
# The sanitizers cannot follow fibers.
target_compile_options(metal_emulator PRIVATE -O3 -fno-sanitize=all -fno-semantic-interposition)
target_link_libraries(metal_emulator PRIVATE quark_runtime Boost::context)
target_link_options(metal_emulator PRIVATE LINKER:--exclude-libs,ALL)

add_dependencies(quark_test_support metal_emulator)
target_compile_definitions(quark_test_support INTERFACE
  QUARK_METAL_EMULATOR="$<TARGET_FILE:metal_emulator>")
