# The module oarlock._core. Python cannot load one that was built with sanitizers.
set(OARLOCK_PYTHON AUTO CACHE STRING "Build the Python module: ON, OFF, or AUTO if pybind11 is found")
if(NOT OARLOCK_PYTHON OR OARLOCK_SANITIZE)
  return()
endif()

# The python3 on the path, from which scripts/setup makes the tests' environment too.
set(Python_FIND_UNVERSIONED_NAMES FIRST)
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  find_package(pybind11 CONFIG QUIET)
endif()
if(NOT pybind11_FOUND)
  set(problem "The Python module needs pybind11, and Python 3.11 or later with its headers, which "
              "scripts/setup installs")
  if(NOT OARLOCK_PYTHON STREQUAL "AUTO")
    message(FATAL_ERROR ${problem})
  endif()
  message(NOTICE ${problem} "; building without it")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
Python_add_library(oarlock_python MODULE WITH_SOABI ${sources})
target_link_libraries(oarlock_python PRIVATE oarlock_launch oarlock_onnx pybind11::headers)
target_compile_options(oarlock_python PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_options(oarlock_python PRIVATE LINKER:--exclude-libs,ALL)
set(package ${CMAKE_CURRENT_BINARY_DIR}/oarlock)
set_target_properties(oarlock_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                      BUILD_RPATH "")

if(SKBUILD)
  install(TARGETS oarlock_python LIBRARY DESTINATION .)
  return()
endif()

# Links lay out the rest of the package as a wheel has it, so an edit needs no build.
file(GLOB_RECURSE earlier ${package}/*.py ${package}/*.pyi)
if(earlier)
  file(REMOVE ${earlier})
endif()
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     oarlock/*.py oarlock/*.pyi oarlock/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file ${files})
  get_filename_component(folder ${CMAKE_CURRENT_BINARY_DIR}/${file} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
endforeach()
foreach(folder bin lib)
  file(CREATE_LINK ../../${folder} ${package}/${folder} SYMBOLIC)
endforeach()
