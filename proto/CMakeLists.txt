set(out ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${out})
file(GLOB protos CONFIGURE_DEPENDS *.proto)

set(messages)
foreach(proto ${protos})
  get_filename_component(name ${proto} NAME_WE)
  list(APPEND messages ${out}/proto/${name}.pb.cc)
endforeach()
set(services ${out}/proto/services.grpc.pb.cc)
list(TRANSFORM messages REPLACE "\\.cc$" ".h" OUTPUT_VARIABLE headers)

add_custom_command(
  OUTPUT ${messages} ${headers} ${services} ${out}/proto/services.grpc.pb.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${out} ${protos}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --grpc_out ${out}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${CMAKE_CURRENT_SOURCE_DIR}/services.proto
  DEPENDS ${protos}
  VERBATIM)

if(OARLOCK_FUZZ)
  list(FILTER messages EXCLUDE REGEX "/(master|pserver|services)\\.pb\\.cc$")
endif()
add_library(oarlock_proto STATIC ${messages} features.cc)
target_link_libraries(oarlock_proto PUBLIC protobuf::libprotobuf)
add_library(oarlock_services STATIC ${services})
target_link_libraries(oarlock_services PUBLIC oarlock_proto PkgConfig::grpc)
