set(sources exercise.cc feeds.cc mutate.cc)
set(reader_sources readers.cc readers_target.cc streams.cc values.cc)

if(OARLOCK_FUZZ)
  # The engine's library would bring the tables, the data readers and gRPC with it.
  set(planner columns model_plan training_ops)
  list(TRANSFORM planner REPLACE ".+" ${PROJECT_SOURCE_DIR}/engine/plan/\\0.cc)
  file(GLOB passes CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/inference/*.cc)
  list(FILTER passes INCLUDE REGEX "/(analysis|fold_batch_norm|plan_memory|simplify)\\.cc$")
  add_executable(oarlock_fuzz target.cc ${sources} ${planner} ${passes})
  target_link_libraries(oarlock_fuzz PRIVATE oarlock_models oarlock_paddle)
  target_link_options(oarlock_fuzz PRIVATE -fsanitize=fuzzer)

  # The libraries of data and proto would bring the lanes, and the messages of the cluster.
  get_target_property(readers oarlock_data SOURCES)
  list(FILTER readers EXCLUDE REGEX "/lane[a-z_]*\\.cc$")
  get_target_property(libraries oarlock_data LINK_LIBRARIES)
  list(REMOVE_ITEM libraries oarlock_proto)
  set(messages checkpoint data example job key program)
  list(TRANSFORM messages REPLACE ".+" ${PROJECT_BINARY_DIR}/generated/proto/\\0.pb.cc)
  set(support memory_storage random_files read_back saving typist)
  list(TRANSFORM support REPLACE ".+" ../support/\\0.cc)
  set(all ${reader_sources} ${readers} ${support} ${PROJECT_SOURCE_DIR}/proto/features.cc)
  # The rule that makes the messages is another folder's, which only Ninja can follow.
  set_source_files_properties(${messages} PROPERTIES GENERATED ON)
  set_source_files_properties(${all} PROPERTIES OBJECT_DEPENDS "${messages}")
  add_executable(oarlock_fuzz_readers ${all} ${messages})
  target_link_libraries(oarlock_fuzz_readers PRIVATE ${libraries} protobuf::libprotobuf)
  target_link_options(oarlock_fuzz_readers PRIVATE -fsanitize=fuzzer)
  return()
endif()

# The two targets are here for clang-tidy. Nothing links to them.
add_library(oarlock_fuzz_support STATIC ${sources} ${reader_sources} seeds.cc target.cc)
target_link_libraries(oarlock_fuzz_support PUBLIC oarlock_test_support)

add_executable(oarlock_fuzz_seeds write_seeds.cc)
target_link_libraries(oarlock_fuzz_seeds PRIVATE oarlock_fuzz_support)
