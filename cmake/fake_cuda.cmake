# A stand-in for NVIDIA's driver, under the driver's name, and the tests that run against it.
if(APPLE)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS tests/fake_cuda/*.cpp)
add_library(fake_cuda SHARED ${sources})
target_include_directories(fake_cuda PUBLIC tests)
target_compile_options(fake_cuda PRIVATE ${QUARK_UNOPTIMISED})
target_link_libraries(fake_cuda PRIVATE quark_settings)
# In a folder of its own, where no other program comes upon it.
set(folder ${PROJECT_BINARY_DIR}/fake_cuda)
set_target_properties(fake_cuda PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${folder} RUNTIME_OUTPUT_DIRECTORY ${folder})
if(WIN32)
  set_target_properties(fake_cuda PROPERTIES PREFIX "" OUTPUT_NAME nvcuda
                        WINDOWS_EXPORT_ALL_SYMBOLS ON)
  target_link_options(fake_cuda PRIVATE $<$<BOOL:${MINGW}>:LINKER:--exclude-libs,ALL>)
else()
  set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
endif()

# Linking it loads it, and quark then finds that one, also on a machine with a real driver.
quark_tests(driver quark_diagnostics fake_cuda)
set_target_properties(driver_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})

# To check our declarations against NVIDIA's. PyTorch's wheels bring the header.
file(GLOB headers ${PROJECT_SOURCE_DIR}/.venv/lib/*/site-packages/nvidia/*/include/cuda.h
                  /usr/local/cuda/include/cuda.h)
if(headers AND NOT WIN32)
  list(GET headers 0 header)
  cmake_path(GET header PARENT_PATH include)
  target_include_directories(driver_tests SYSTEM PRIVATE ${include})
endif()
