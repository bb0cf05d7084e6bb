set(out ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${out}/proto)
file(GLOB protos CONFIGURE_DEPENDS *.proto)

set(messages)
foreach(proto ${protos})
  get_filename_component(name ${proto} NAME_WE)
  list(APPEND messages ${out}/proto/${name}.pb.cc)
endforeach()
set(services ${out}/proto/services.grpc.pb.cc)
list(TRANSFORM messages REPLACE "\\.cc$" ".h" OUTPUT_VARIABLE headers)
set(generated ${messages} ${headers} ${services} ${out}/proto/services.grpc.pb.h)

# Only the files that changed are replaced, so that a new description of a key recompiles one file.
set(fresh ${CMAKE_CURRENT_BINARY_DIR})
string(REPLACE "${out}/" "${fresh}/" fresh_files "${generated}")
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${fresh} ${protos}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --grpc_out ${fresh}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${CMAKE_CURRENT_SOURCE_DIR}/services.proto
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${fresh_files} ${out}/proto
  DEPENDS ${protos}
  VERBATIM)

if(OARLOCK_FUZZ)
  list(FILTER messages EXCLUDE REGEX "/(master|pserver|services)\\.pb\\.cc$")
endif()
add_library(oarlock_proto STATIC ${messages} features.cc)
target_link_libraries(oarlock_proto PUBLIC protobuf::libprotobuf)
add_library(oarlock_services STATIC ${services})
target_link_libraries(oarlock_services PUBLIC oarlock_proto PkgConfig::grpc)
