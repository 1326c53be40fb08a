# Other people's libraries. Installed ones come first.
include(FetchContent)
set(CMAKE_FIND_FRAMEWORK LAST)  # Some of a Mac's frameworks carry old headers of these.

# Sets `result` to what links an installed library: its archive for programs, if there is one, and
# otherwise its shared form. Debian's archives cannot be part of a shared library.
function(quark_find_library result name)
  if(NOT APPLE)  # Homebrew's archives need further libraries.
    set(archive lib${name}.a)
  endif()
  find_library(QUARK_${name}_ARCHIVE NAMES ${archive} ${name})
  find_library(QUARK_${name}_SHARED NAMES ${name})
  if(NOT QUARK_${name}_SHARED)
    message(FATAL_ERROR "lib${name} is not installed. On Debian, Ubuntu or macOS, run tools/setup.")
  endif()
  set(is_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
  set(${result} $<IF:${is_program},${QUARK_${name}_ARCHIVE},${QUARK_${name}_SHARED}> PARENT_SCOPE)
endfunction()

# Finds `package`, or else fetches it. Any further arguments are options to turn off in its build.
macro(quark_find_or_fetch package minimum_version repository tag)
  find_package(${package} ${minimum_version} QUIET)
  if(NOT ${package}_FOUND)
    message(STATUS "${package} ${minimum_version} is not installed: fetching ${repository} ${tag}")
    foreach(option ${ARGN})
      set(${option} OFF CACHE BOOL "" FORCE)
    endforeach()
    FetchContent_Declare(${package} SYSTEM GIT_REPOSITORY https://github.com/${repository}.git
                         GIT_TAG ${tag} GIT_SHALLOW ON)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

# Makes the target `name::name` of a C library that ships no CMake package.
function(quark_find_c_library name header)
  quark_find_library(library ${name})
  find_path(QUARK_${name}_INCLUDE_DIR ${header} REQUIRED)
  add_library(${name}::${name} INTERFACE IMPORTED)
  target_include_directories(${name}::${name} INTERFACE ${QUARK_${name}_INCLUDE_DIR})
  target_link_libraries(${name}::${name} INTERFACE ${library} ${ARGN})
endfunction()

find_package(Threads REQUIRED)

quark_find_or_fetch(fmt 9 fmtlib/fmt 9.1.0 FMT_INSTALL)
quark_find_or_fetch(CLI11 2.1 CLIUtils/CLI11 v2.4.1)
quark_find_or_fetch(nlohmann_json 3.10 nlohmann/json v3.11.3)

quark_find_or_fetch(hwy 1.0 google/highway 1.0.7
                    HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_INSTALL HWY_ENABLE_TESTS)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

quark_find_or_fetch(yaml-cpp 0.7 jbeder/yaml-cpp 0.8.0 YAML_CPP_BUILD_TOOLS YAML_CPP_INSTALL)
if(yaml-cpp_FOUND AND NOT APPLE)
  quark_find_library(QUARK_YAML_CPP yaml-cpp)
else()
  set(QUARK_YAML_CPP yaml-cpp::yaml-cpp)
endif()

# Of these two only the headers are used.
find_path(QUARK_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)

if(QUARK_BUILD_TESTS)
  quark_find_or_fetch(GTest 1.12 google/googletest v1.14.0 INSTALL_GTEST)
endif()

# These are never fetched: they parse what strangers send, so they should carry the system's
# security fixes.
find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
quark_find_c_library(z zlib.h)
quark_find_c_library(png png.h z::z)
quark_find_c_library(jpeg jpeglib.h)
quark_find_c_library(webp webp/decode.h Threads::Threads)
quark_find_c_library(webpdemux webp/demux.h webp::webp)
quark_find_c_library(exif libexif/exif-data.h)
