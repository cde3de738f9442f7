//go:build linux && cgo

// The whole of a helper process. It ends with _exit, so that none of the program's destructors run.
#define _GNU_SOURCE
#include "serve.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../native/functions.h"

static void *functions[FUNCTIONS];

static void *allocate(size_t bytes) {
  void *memory = calloc(bytes + 1, 1);  // with a terminator, which a compiler may write and not count
  if (!memory) _exit(1);
  return memory;
}

// A helper ends when its parent closes the socket.
static void receive(void *into, size_t bytes) {
  for (ssize_t got; bytes > 0; into = (char *)into + got, bytes -= got) {
    got = recv(HELPER_SOCKET, into, bytes, 0);
    if (got <= 0) _exit(0);
  }
}

static void transmit(const void *from, size_t bytes) {
  for (ssize_t sent; bytes > 0; from = (const char *)from + sent, bytes -= sent) {
    sent = send(HELPER_SOCKET, from, bytes, MSG_NOSIGNAL);
    if (sent <= 0) _exit(0);
  }
}

static void reply(int status, int function, const char *data, size_t bytes) {
  Header header = {bytes, status, function};
  transmit(&header, sizeof header);
  transmit(data, bytes);
}

typedef struct {
  char *text;
  const char **strings;  // within text
  int count;
} Request;

static Request next_request(void) {
  Header header;
  receive(&header, sizeof header);
  Request r = {allocate(header.bytes), NULL, 0};
  receive(r.text, header.bytes);
  for (uint32_t at = 0; at < header.bytes; at++) r.count += r.text[at] == '\0';
  r.strings = allocate(r.count * sizeof *r.strings);
  const char *next = r.text;
  for (int i = 0; i < r.count; i++, next += strlen(next) + 1) r.strings[i] = next;
  return r;
}

static void refuse_to_start(void) {
  fprintf(stderr, "%s\n", dlerror());
  _exit(1);
}

// open_compiler loads the libraries in order, and takes the functions from the last.
static void open_compiler(Request r) {
  void *library = NULL;
  for (int i = FUNCTIONS; i < r.count; i++) {
    library = dlopen(r.strings[i], RTLD_LAZY | RTLD_LOCAL);
    if (!library) refuse_to_start();
  }
  for (int i = 0; i < FUNCTIONS; i++) {
    functions[i] = dlsym(library, r.strings[i]);
    if (!functions[i]) refuse_to_start();
  }
  reply(0, 0, NULL, 0);
}

// fetch gets the code or the log. If that fails, it returns the status and names the function in *failed.
static int fetch(handle program, int size, int get, char **data, size_t *bytes, int *failed) {
  *failed = size;
  int status = call_OutputSize(functions[size], program, bytes);
  if (status != 0) return status;
  *failed = get;
  *data = allocate(*bytes);
  return call_Output(functions[get], program, *data);
}

static void compile(Request r) {
  handle program;
  int status = call_CreateProgram(functions[CREATE_PROGRAM], &program, r.strings[0], "kernel.cu", 0, NULL, NULL);
  if (status != 0) {
    reply(status, CREATE_PROGRAM, NULL, 0);
    return;
  }
  char *data = NULL;
  size_t bytes = 0;
  int failed;
  status = call_CompileProgram(functions[COMPILE_PROGRAM], program, r.count - 1, r.strings + 1);
  if (status == 0) {
    status = fetch(program, CODE_SIZE, GET_CODE, &data, &bytes, &failed);
    reply(status, failed, data, status == 0 ? bytes : 0);
  } else {
    int has_log = fetch(program, LOG_SIZE, GET_LOG, &data, &bytes, &failed) == 0;
    reply(status, COMPILE_PROGRAM, data, has_log ? bytes : 0);
  }
  free(data);
  call_DestroyProgram(functions[DESTROY_PROGRAM], &program);
}

// Only a fault or SIGKILL may end a helper. A job scheduler sends its warning to every process of a job,
// and any signal with a handler can make hiprtc fail.
static void block_signals(void) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
  sigset_t blocked;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
  sigprocmask(SIG_SETMASK, &blocked, NULL);
}

// Go closes its own descriptors at exec, but a C library or the program's own parent may have left some open.
static void close_inherited(void) {
  DIR *open_files = opendir("/proc/self/fd");
  if (!open_files) _exit(1);
  for (struct dirent *entry; (entry = readdir(open_files));) {
    int file = atoi(entry->d_name);
    if (file > HELPER_SOCKET && file != dirfd(open_files)) close(file);
  }
  closedir(open_files);
}

static void serve(const char *parent) {
  block_signals();
  // With raised privileges, it would load any library for whoever set the variable.
  if (getauxval(AT_SECURE) || atol(parent) != getppid()) {
    fputs("findconv: " HELPER_VARIABLE " is for findconv's own use: unset it\n", stderr);
    _exit(1);
  }
  close_inherited();
  prctl(PR_SET_NAME, "findconv-helper");
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  open_compiler(next_request());
  for (;;) {
    Request r = next_request();
    compile(r);
    free(r.strings);
    free(r.text);
  }
}

static int has_run;

// 101 is the first priority that a program may use, so this precedes the program's other constructors.
__attribute__((constructor(101))) static void take_over(void) {
  const char *parent = getenv(HELPER_VARIABLE);
  if (parent) serve(parent);
  has_run = 1;
}

// The first object is the main program, and returning 1 or -1 stops there.
static int first_object_holds(struct dl_phdr_info *object, size_t size, void *address) {
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_LOAD && (uintptr_t)address - start < segment->p_memsz) return 1;
  }
  return -1;
}

uintptr_t findconv_helper_constructor(void) {
  return has_run && dl_iterate_phdr(first_object_holds, take_over) == 1 ? (uintptr_t)take_over : 0;
}
