// faulty-fs BACKING MOUNTPOINT: a real mount whose files lie in BACKING, and that misbehaves as BACKING.mode says:
// a number is its rate in MB/s; or corrupt, buffered or hang.
#define _GNU_SOURCE
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#define RESULT(call) ((call) < 0 ? -errno : 0)
#define IN_BACKING(path) ((path)[1] ? (path) + 1 : ".")

static int backing;
static char mode_file[4096];

static const char *mode(void) {
  static __thread char text[32];
  int file = open(mode_file, O_RDONLY);
  ssize_t length = read(file, text, sizeof text - 1);
  close(file);
  text[length > 0 ? length : 0] = 0;
  return text;
}

static int is(const char *wanted) { return strcmp(mode(), wanted) == 0; }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

// Each transfer waits for its turn on a link of that rate.
static void carry(size_t bytes) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static double free_at;
  while (is("hang")) usleep(50000);
  double rate = atof(mode()) * 1e6;
  if (rate <= 0) return;
  pthread_mutex_lock(&lock);
  double done_at = free_at = (free_at > now() ? free_at : now()) + bytes / rate;
  pthread_mutex_unlock(&lock);
  double wait = done_at - now();
  if (wait > 0) usleep(wait * 1e6);
}

static int on_getattr(const char *path, struct stat *into, struct fuse_file_info *file) {
  return RESULT(file ? fstat(file->fh, into) : fstatat(backing, IN_BACKING(path), into, 0));
}

static int on_readdir(const char *path, void *into, fuse_fill_dir_t fill, off_t offset, struct fuse_file_info *file,
                      enum fuse_readdir_flags flags) {
  DIR *folder = fdopendir(openat(backing, IN_BACKING(path), O_RDONLY));
  if (!folder) return -errno;
  for (struct dirent *entry; (entry = readdir(folder));) fill(into, entry->d_name, NULL, 0, 0);
  return RESULT(closedir(folder));
}

static int on_create(const char *path, mode_t rights, struct fuse_file_info *file) {
  if (file->flags & O_DIRECT && is("buffered")) return -EINVAL;
  int opened = openat(backing, IN_BACKING(path), file->flags & ~O_DIRECT, rights);
  file->fh = opened;
  return RESULT(opened);
}

static int on_read(const char *path, char *into, size_t bytes, off_t offset, struct fuse_file_info *file) {
  carry(bytes);
  ssize_t count = pread(file->fh, into, bytes, offset);
  if (count > 1000 && offset == 1 << 20 && is("corrupt")) into[1000] ^= 1;
  return count < 0 ? -errno : count;
}

static int on_write(const char *path, const char *from, size_t bytes, off_t offset, struct fuse_file_info *file) {
  carry(bytes);
  ssize_t count = pwrite(file->fh, from, bytes, offset);
  return count < 0 ? -errno : count;
}

static int on_open(const char *path, struct fuse_file_info *file) { return on_create(path, 0, file); }
static int on_release(const char *path, struct fuse_file_info *file) { return RESULT(close(file->fh)); }
static int on_mkdir(const char *path, mode_t rights) { return RESULT(mkdirat(backing, IN_BACKING(path), rights)); }
static int on_rmdir(const char *path) { return RESULT(unlinkat(backing, IN_BACKING(path), AT_REMOVEDIR)); }
static int on_unlink(const char *path) { return RESULT(unlinkat(backing, IN_BACKING(path), 0)); }
static int on_statfs(const char *path, struct statvfs *into) { return RESULT(fstatvfs(backing, into)); }
static int on_truncate(const char *path, off_t bytes, struct fuse_file_info *file) {
  return file ? RESULT(ftruncate(file->fh, bytes)) : -ENOSYS;
}
static int on_fallocate(const char *path, int how, off_t offset, off_t bytes, struct fuse_file_info *file) {
  return RESULT(fallocate(file->fh, how, offset, bytes));
}

int main(int count, char **given) {
  static const struct fuse_operations operations = {
      .getattr = on_getattr, .readdir = on_readdir,   .create = on_create,   .open = on_open,  .read = on_read,
      .write = on_write,     .release = on_release,   .mkdir = on_mkdir,     .rmdir = on_rmdir, .unlink = on_unlink,
      .statfs = on_statfs,   .truncate = on_truncate, .fallocate = on_fallocate,
  };
  backing = open(given[1], O_RDONLY);
  snprintf(mode_file, sizeof mode_file, "%s.mode", given[1]);
  char *arguments[] = {given[0], given[2]};
  return fuse_main(2, arguments, &operations, NULL);
}
