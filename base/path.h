// The spelling of paths and of s3:// addresses. Nothing here touches a file.
#pragma once

#include <string>
#include <string_view>

namespace oarlock {

// "s3://" for an address that starts so. Empty for a path of this machine.
inline std::string_view SchemeOf(std::string_view path) {
  constexpr std::string_view kScheme = "s3://";
  return path.starts_with(kScheme) ? kScheme : std::string_view();
}

// With no ".", no ".." that can be cancelled, no doubled slash and no slash at its end.
std::string NormalPath(std::string_view path);

// With one slash between the two.
std::string JoinPath(std::string_view folder, std::string_view name);

// Of "a/b.c", these give "a", "b.c", ".c" and "a/b". The folder of a bare name is ".", and the top
// of a file system or of a bucket is its own folder.
std::string FolderOf(std::string_view path);
std::string FileNameOf(std::string_view path);
std::string EndingOf(std::string_view path);
std::string WithoutEnding(std::string_view path);

}  // namespace oarlock
