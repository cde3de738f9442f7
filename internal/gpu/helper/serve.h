// What a helper and its parent agree on.
//
// A request is a Header and then strings, each ended by a zero byte. A reply is a Header and then bytes.
//
//   request                                            reply
//   first: the compiler's functions, the libraries     nothing
//   later: a program, the compiler's options           the code object, or the compiler's log
#include <stdint.h>

// A process is a helper if this variable is set. Its value is the parent's process ID.
#define HELPER_VARIABLE "FINDCONV_HELPER_OF"

enum { HELPER_SOCKET = 3 };

// The order of the functions in the first request.
enum { CREATE_PROGRAM, COMPILE_PROGRAM, DESTROY_PROGRAM, CODE_SIZE, GET_CODE, LOG_SIZE, GET_LOG, FUNCTIONS };

typedef struct {
  uint32_t bytes;    // that follow
  int32_t status;    // of a reply; 0 is success
  int32_t function;  // that returned the status
} Header;

// findconv_helper_constructor returns the constructor's address, or 0 unless it has run, and is part
// of the main program rather than of a shared library.
uintptr_t findconv_helper_constructor(void);
