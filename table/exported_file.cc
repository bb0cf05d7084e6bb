#include "table/exported_file.h"

#include "base/hash.h"

namespace oarlock {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 20;

}  // namespace

struct ExportedFileWriter::State {
  // Writes the buffer's first `bytes`, which are whole blocks unless they are the file's last.
  Status Flush(size_t bytes) {
    const std::string_view part(buffer.data(), bytes);
    XXH3_64bits_update(&hash, part.data(), bytes);
    for (size_t first = 0; first < bytes; first += kCheckedBlockBytes)
      desc.add_block_checksums(Hash64(part.substr(first, kCheckedBlockBytes)));
    desc.set_bytes(desc.bytes() + std::ssize(part));
    const Status status = file->Append(part);
    buffer.erase(0, bytes);
    return status;
  }

  XXH3_state_t hash;
  std::unique_ptr<FileWriter> file;
  pb::ExportedFile desc;
  std::string buffer;
};

StatusOr<ExportedFileWriter> ExportedFileWriter::Create(Storage& storage, const std::string& dir,
                                                        const std::string& name) {
  ExportedFileWriter writer;
  State& state = *(writer.state_ = std::make_shared<State>());
  XXH3_64bits_reset(&state.hash);
  state.desc.set_name(name);
  OARLOCK_ASSIGN(state.file, storage.Write(Cat(dir, "/", name), 0));
  return writer;
}

Status ExportedFileWriter::Append(std::string_view bytes) {
  state_->buffer.append(bytes);
  const size_t held = state_->buffer.size();
  return held < kBufferBytes ? OkStatus() : state_->Flush(held - held % kCheckedBlockBytes);
}

StatusOr<pb::ExportedFile> ExportedFileWriter::Finish() {
  OARLOCK_TRY(state_->Flush(state_->buffer.size()));
  OARLOCK_TRY(state_->file->Sync());
  state_->desc.set_checksum(XXH3_64bits_digest(&state_->hash));
  return state_->desc;
}

StatusOr<std::string> PathOf(const std::string& dir, const pb::ExportedFile& file) {
  const std::string& name = file.name();
  if (!name.empty() && name[0] != '.' && name.find('/') == std::string::npos)
    return Cat(dir, "/", name);
  return Error(StatusCode::kDataLoss, "the manifest of ", dir, " names a file ", Quote(name));
}

}  // namespace oarlock
