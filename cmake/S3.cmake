# The S3 client: lib/liboarlock_s3.so, which the program loads for the first s3:// address.
if(OARLOCK_FUZZ)
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS base/s3/*.cc)
add_library(oarlock_s3 MODULE ${sources})
target_link_libraries(oarlock_s3 PRIVATE oarlock_base ${CURL_LIBRARY} ${PUGIXML_LIBRARY}
                      ${CRYPTO_LIBRARY})
target_link_options(oarlock_s3 PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
add_dependencies(oarlock oarlock_s3)
