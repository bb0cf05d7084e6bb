/* For LD_PRELOAD. It refuses the flags of renameat2, as NFS does. With KILL_AT=N, it kills the
   process before its Nth change of a name. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void count_change(void) {
  static long changes = 0;
  const char* last = getenv("KILL_AT");
  if (last != NULL && ++changes == strtol(last, NULL, 10)) raise(SIGKILL);
}

int renameat2(int from_dir, const char* from, int to_dir, const char* to, unsigned flags) {
  if (flags != 0) {
    errno = EINVAL;
    return -1;
  }
  count_change();
  return (int)syscall(SYS_renameat2, from_dir, from, to_dir, to, 0);
}

int rename(const char* from, const char* to) { return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0); }

int unlink(const char* name) {
  count_change();
  return unlinkat(AT_FDCWD, name, 0);
}
