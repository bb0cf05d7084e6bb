# The Parquet reader: lib/liboarlock_parquet.so, which the program loads at run time.
set(OARLOCK_PARQUET AUTO CACHE STRING "Build the Parquet reader: ON, OFF, or AUTO if Arrow is found")

if(NOT OARLOCK_PARQUET OR OARLOCK_FUZZ)
  return()
endif()

# Debian has no Arrow, but pyarrow holds its libraries and headers. pip or scripts/setup fetches that.
if(SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import pyarrow; print(pyarrow.__path__[0])"
                  OUTPUT_VARIABLE pyarrow OUTPUT_STRIP_TRAILING_WHITESPACE)
else()
  set(pyarrow ${PROJECT_SOURCE_DIR}/build/venv/lib/python3*/site-packages/pyarrow)
endif()
file(GLOB arrow_libraries CONFIGURE_DEPENDS ${pyarrow}/libparquet.so.* ${pyarrow}/libarrow.so.*)

if(arrow_libraries)
  # Our own copies, so that an installation does not depend on which pyarrow its user has. Their
  # folder keeps them from replacing another Arrow in the prefix.
  set(OARLOCK_ARROW_COPIES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/oarlock-arrow)
  list(GET arrow_libraries 0 pyarrow)
  cmake_path(GET pyarrow PARENT_PATH pyarrow)
  file(GLOB licenses ${pyarrow}-*.dist-info/licenses/*)
  file(COPY ${arrow_libraries} ${licenses} DESTINATION ${OARLOCK_ARROW_COPIES})
  list(TRANSFORM arrow_libraries REPLACE "^.*/" ${OARLOCK_ARROW_COPIES}/)
  set(arrow_headers ${pyarrow}/include)
else()
  find_package(Parquet CONFIG QUIET)
  if(NOT Parquet_FOUND)
    set(problem "The Parquet reader needs Arrow's C++ library, which scripts/setup fetches")
    if(NOT OARLOCK_PARQUET STREQUAL "AUTO")
      message(FATAL_ERROR ${problem})
    endif()
    message(NOTICE "${problem}; building without it")
    return()
  endif()
  set(arrow_libraries Parquet::parquet_shared Arrow::arrow_shared)
endif()

file(GLOB sources CONFIGURE_DEPENDS data/formats/parquet/arrow/*.cc data/results/arrow/*.cc)
add_library(oarlock_parquet MODULE ${sources} data/formats/cells.cc)
target_include_directories(oarlock_parquet SYSTEM PRIVATE ${arrow_headers})
target_link_libraries(oarlock_parquet PRIVATE oarlock_base ${arrow_libraries})
target_link_options(oarlock_parquet PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
set_target_properties(oarlock_parquet PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                      INSTALL_RPATH $ORIGIN/oarlock-arrow INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(oarlock oarlock_parquet)
