// An NVRTC of version MAJOR.MINOR that knows the targets in ARCHS. Like the real one, it opens
// its builtins by name when it compiles. Its output is the architecture that it was given.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const int archs[] = {ARCHS};
static char output[64];

int nvrtcVersion(int *major, int *minor) { return *major = MAJOR, *minor = MINOR, 0; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = sizeof archs / sizeof *archs, 0; }
int nvrtcGetSupportedArchs(int *into) { return memcpy(into, archs, sizeof archs), 0; }
int nvrtcCreateProgram(void) { return 0; }
int nvrtcDestroyProgram(void) { return 0; }

int nvrtcCompileProgram(void *program, int count, const char **options) {
  snprintf(output, sizeof output, "libnvrtc-builtins.so.%d.%d", MAJOR, MINOR);
  if (!dlopen(output, RTLD_LAZY)) return 7;
  snprintf(output, sizeof output, "%s", strchr(options[0], '=') + 1);
  return 0;
}

#define OUTPUT(name)                                                                       \
  int nvrtcGet##name##Size(void *program, size_t *size) { return *size = strlen(output), 0; } \
  int nvrtcGet##name(void *program, char *into) { return strcpy(into, output), 0; }
OUTPUT(CUBIN)
OUTPUT(PTX)
OUTPUT(ProgramLog)
