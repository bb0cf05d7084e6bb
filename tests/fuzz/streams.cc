#include "tests/fuzz/streams.h"

#include <algorithm>
#include <vector>

#include "data/formats/cells.h"
#include "data/formats/streams.h"
#include "tests/support/memory_storage.h"
#include "tests/support/saving.h"

namespace oarlock::fuzz {
namespace {

constexpr size_t kMostContentBytes = size_t{64} << 10;

// Takes the content in pieces of up to `most` bytes, by reading, or by peeking and skipping. It
// stops past kMostContentBytes.
StatusOr<std::string> Content(std::string_view bytes, size_t most, Random& random) {
  MemoryStorage storage;
  OARLOCK_TRY(storage.Replace(kPath, bytes));
  OARLOCK_ASSIGN(Input input, Input::Open(storage, kPath));
  std::string content;
  for (bool at_end = false; !at_end && content.size() <= kMostContentBytes;) {
    const size_t wanted = 1 + random.Below(most);
    std::string piece(wanted, '\0');
    if (random.Below(2) == 0) {
      OARLOCK_ASSIGN(const size_t count, input.Read(piece));
      piece.resize(count);
    } else {
      OARLOCK_ASSIGN(piece, input.Peek(wanted + random.Below(most)));
      piece.resize(std::min(piece.size(), wanted));
      OARLOCK_TRY(input.Skip(std::ssize(piece)));
    }
    at_end = piece.size() < wanted;
    content += piece;
  }
  if (input.is_direct() && !bytes.starts_with(content)) return Broken("direct content differs");
  return content;
}

// gzip, zstd, or one of zstd's skippable frames.
bool IsCompressed(std::string_view bytes) {
  return bytes.starts_with("\x1F\x8B") || bytes.starts_with("\x28\xB5\x2F\xFD") ||
         bytes.find("\x2A\x4D\x18") == 1;
}

std::vector<std::vector<std::string_view>> ValuesOf(const Cells& cells) {
  std::vector<std::vector<std::string_view>> values(cells.size());
  for (size_t cell = 0; cell < cells.size(); ++cell) {
    for (size_t i = 0; i < cells.count(cell); ++i) values[cell].push_back(cells.value(cell, i));
  }
  return values;
}

}  // namespace

Status CheckIsText(std::string_view text) {
  std::string plain(text);
  std::erase(plain, '\\');
  return Escape(plain) == plain ? OkStatus() : Broken(Cat("this is not escaped: ", Escape(text)));
}

Status CheckRefusal(const Status& status) {
  if (status.ok()) return status;
  if (!absl::IsInvalidArgument(status) || Message(status).find(kPath) == std::string::npos) {
    return Broken(Cat("this is no mistake in the file: ", status.ToString()));
  }
  return CheckIsText(Message(status));
}

bool IsWorthReading(std::string_view bytes) {
  MemoryStorage storage;
  OARLOCK_CHECK(storage.Replace(kPath, bytes).ok());
  StatusOr<Input> input = Input::Open(storage, kPath);
  if (!input.ok()) return true;
  const StatusOr<std::string_view> content = input->Peek(kMostContentBytes);
  return !bytes.starts_with("PAR") &&
         (!content.ok() || (content->size() < kMostContentBytes && !content->starts_with("PAR")));
}

Status CheckStreams(std::string_view bytes, uint64_t seed) {
  Random random({seed});
  const StatusOr<std::string> content = Content(bytes, kMostContentBytes, random);
  OARLOCK_TRY(CheckRefusal(content.status()));
  std::vector<std::string> files = {std::string(bytes)};
  if (!IsCompressed(bytes)) {
    files.push_back(InPieces(seed % 2 == 0 ? Gzip : Zstd, bytes, 1 + random.Below(3), random));
  }
  for (const std::string& file : files) {
    const StatusOr<std::string> again = Content(file, 2 + seed, random);
    OARLOCK_TRY(CheckRefusal(again.status()));
    if (again.ok() != content.ok() || (again.ok() && *again != *content)) {
      return Broken(Cat("the content depends on how it is read or packed. ",
                        Message(content.status()), Message(again.status())));
    }
  }
  return OkStatus();
}

Status CheckUnpack(std::string_view bytes) {
  Cells cells;
  if (!packed::Unpack(bytes, cells)) return OkStatus();
  const auto values = ValuesOf(cells);
  std::string row((1 + packed::kMostHeaderBytes) * bytes.size(), '\0');
  char* out = row.data();
  for (const std::vector<std::string_view>& cell : values) {
    out = packed::WriteListHeader(out, cell.size());
    for (const std::string_view value : cell) {
      if (!value.empty() && (value.begin() < bytes.begin() || value.end() > bytes.end())) {
        return Broken("a value lies outside its row");
      }
      out = packed::WriteValue(out, value);
    }
  }
  const bool same = packed::Unpack({row.data(), out}, cells) && ValuesOf(cells) == values;
  return same ? OkStatus() : Broken("a row that was packed again differs");
}

}  // namespace oarlock::fuzz
