# ONNX's messages, for interop/onnx. They are compiled from ONNX's own definitions into the
# static library, so only what calls ToOnnx holds them, and nothing needs ONNX at run time.
find_path(ONNX_PROTO_DIR onnx/onnx.proto)
if(NOT ONNX_PROTO_DIR)
  message(FATAL_ERROR "onnx/onnx.proto is missing. Run scripts/setup in a clone of Oarlock. It "
                      "installs libonnx-dev on Debian.")
endif()

set(onnx_messages ${PROJECT_BINARY_DIR}/generated/onnx/onnx.pb.cc
                  ${PROJECT_BINARY_DIR}/generated/onnx/onnx.pb.h)
add_custom_command(
  OUTPUT ${onnx_messages}
  COMMAND protobuf::protoc -I ${ONNX_PROTO_DIR} --cpp_out ${PROJECT_BINARY_DIR}/generated
          ${ONNX_PROTO_DIR}/onnx/onnx.proto
  DEPENDS ${ONNX_PROTO_DIR}/onnx/onnx.proto
  VERBATIM)
target_sources(oarlock_onnx PRIVATE ${onnx_messages})
target_link_libraries(oarlock_onnx PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
