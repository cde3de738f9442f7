// A compiler whose programs are orders. Its code object is its process ID and then the options.
//
//   wait DIR   creates DIR/ID, and returns once DIR/go exists
//   reject     fails, with a log
//   crash      aborts, as LLVM does
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *source, code[1 << 10];
static const char log_text[] = "no such instruction\n";

int create(void **program, const char *text) {
  source = strdup(text);
  return 0;
}

int compile(void *program, int count, const char **options) {
  if (strcmp(source, "reject") == 0) return 6;
  if (strcmp(source, "crash") == 0) {
    fputs("LLVM ERROR: cannot select\n", stderr);
    abort();
  }
  if (strncmp(source, "wait ", 5) == 0) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d", source + 5, getpid());
    fclose(fopen(path, "w"));
    snprintf(path, sizeof path, "%s/go", source + 5);
    while (access(path, F_OK) != 0) usleep(2000);
  }
  int length = sprintf(code, "%d", getpid());
  for (int i = 0; i < count; i++) length += sprintf(code + length, " %s", options[i]);
  return 0;
}

int destroy(void **program) {
  free(source);
  return 0;
}

static int size_of(const char *text, size_t *bytes) {
  *bytes = strlen(text);
  return 0;
}

int code_size(void *program, size_t *bytes) { return size_of(code, bytes); }
int log_size(void *program, size_t *bytes) { return size_of(log_text, bytes); }
int get_code(void *program, char *into) { return !strcpy(into, code); }
int get_log(void *program, char *into) { return !strcpy(into, log_text); }
