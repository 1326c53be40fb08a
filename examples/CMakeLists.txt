# A project of its own: cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=<quark's prefix>
cmake_minimum_required(VERSION 3.20)
project(quark_examples LANGUAGES C CXX)

if(NOT TARGET quark::quark)
  find_package(quark 0.1 REQUIRED)
endif()

foreach(source walk.c one_world.cpp two_worlds.cpp new_kernel.cpp library_ops.cpp)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE quark::quark)
endforeach()
