# The extension module. In a build tree, python/ is the whole package, for PYTHONPATH.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS python/native/*.cpp)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS ${sources})
target_compile_definitions(_native PRIVATE QUARK_VERSION="${PROJECT_VERSION}")
target_link_libraries(_native PRIVATE quark_engine quark_site)
# Other modules in the process have their own copies of the libraries inside this one. macOS keeps
# them apart by itself.
if(NOT APPLE)
  target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
endif()

set(package ${PROJECT_BINARY_DIR}/python/quark)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/quark python/quark/*)
list(REMOVE_ITEM parts __pycache__)
foreach(part ${parts})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/quark/${part} ${package}/${part} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS _native DESTINATION .)
endif()
