# The fuzzer's targets run as tests in every build, and under libFuzzer in the preset `fuzz`.
quark_tests(fuzz quark_server quark_diagnostics)

add_library(fuzzer_main OBJECT tests/fuzzer/main.cpp)
target_link_libraries(fuzzer_main PUBLIC quark_server quark_diagnostics)
target_include_directories(fuzzer_main PUBLIC tests)
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  add_executable(fuzzer tests/fuzz/targets.cpp)
  target_compile_definitions(fuzzer PRIVATE QUARK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(fuzzer PRIVATE fuzzer_main)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
