// hiprtc and comgr. A program is compiled for the host, once for its content, and its
// code object is three lines of text: the target, the kernels and the shared library.
#include <hip/hiprtc.h>
#include <spawn.h>
#include <sys/wait.h>

#include <fstream>
#include <set>
#include <sstream>
#include <vector>

#include "state.h"

using namespace hipdouble;
namespace fs = std::filesystem;

namespace {

struct Program {
  std::string source, log, code;
};

Program &program_of(hiprtcProgram handle) { return *reinterpret_cast<Program *>(handle); }

bool known(const std::string &target) {
  static const std::set<std::string> archs = {"gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1036",
                                              "gfx1100", "gfx1103", "gfx1150", "gfx1151", "gfx1200", "gfx1201"};
  const bool takes_features = state().version >= 40100000;
  return archs.count(takes_features ? target.substr(0, target.find(':')) : target);
}

// between returns the text that follows the last occurrence of start, up to end.
std::string between(const std::string &text, const std::string &start, char end) {
  size_t from = text.rfind(start);
  if (from == std::string::npos) return "";
  from += start.size();
  return text.substr(from, text.find(end, from) - from);
}

// Every "extern __shared__ T name[];" becomes another name for one array.
std::string with_dynamic_shared(std::string source) {
  const std::string keywords = "extern __shared__";
  for (size_t at; (at = source.find(keywords)) != std::string::npos;) {
    source.insert(source.find("[]", at) + 2, " asm(\"hipdouble_dynamic_shared\")");
    source.replace(at, keywords.size(), "extern");
  }
  return source;
}

struct Entry {
  std::string kernel, threads;
};

std::vector<Entry> entries_of(const std::string &source) {
  const std::string bounds = "void __launch_bounds__(";
  std::vector<Entry> entries;
  for (size_t at = 0; (at = source.find(bounds, at)) != std::string::npos;) {
    at += bounds.size();
    const size_t close = source.find(") ", at), name = close + 2;
    entries.push_back({source.substr(name, source.find('(', name) - name), source.substr(at, close - at)});
  }
  return entries;
}

std::string host_source(const std::string &source, const std::string &arch, const std::vector<Entry> &entries) {
  std::ostringstream text;
  text << "#define HIP_DOUBLE 1\n#define __AMDGCN__ 1\n#define __HIP_DEVICE_COMPILE__ 1\n"
       << "#define __" << arch << "__ 1\n#define __GFX" << arch.substr(3, arch.size() - 5) << "__ 1\n"
       << "#define __AMDGCN_WAVEFRONT_SIZE " << wave_size(arch) << "\n#include \"language.h\"\n#line 1 \"kernel.cu\"\n"
       << with_dynamic_shared(source) << "\n";
  for (const auto &[kernel, threads] : entries)
    text << "__attribute__((visibility(\"default\"))) hipdouble::Module hipdouble_" << kernel
         << " = hipdouble::describe<" << kernel << ">(" << kernel << ", " << threads << ");\n";
  return text.str();
}

// build compiles the text into the library, by way of a rename: other processes may be at it too.
bool build(const std::string &text, const fs::path &library, std::string &log) {
  const std::string stem = library.string() + "." + std::to_string(gettid());
  const std::string input = stem + ".cpp", output = stem + ".tmp", messages = stem + ".log";
  std::ofstream(input) << text;
  const char *command[] = {
      "g++", "-std=c++17", "-O1", "-march=native", "-w", "-pipe", "-fmax-errors=5", "-shared", "-fPIC",
      "-fvisibility=hidden", "-fno-gnu-unique", "-fno-strict-aliasing", "-fno-exceptions", "-nostdlib",
      "-fsanitize=alignment", "-fno-sanitize-recover=all",
      input.c_str(), "-o", output.c_str(), "-lm", "-lgcc", "-lc", nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, messages.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_t child;
  int status = 1;
  if (posix_spawnp(&child, command[0], &actions, nullptr, const_cast<char **>(command), environ) == 0) {
    waitpid(child, &status, 0);
  }
  posix_spawn_file_actions_destroy(&actions);
  std::getline(std::ifstream(messages), log, '\0');
  unlink(input.c_str());
  unlink(messages.c_str());
  return status == 0 && rename(output.c_str(), library.c_str()) == 0;
}

}  // namespace

hiprtcResult hiprtcCreateProgram(hiprtcProgram *handle, const char *source, const char *, int, const char **,
                                 const char **) {
  *handle = reinterpret_cast<hiprtcProgram>(new Program{source});
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcDestroyProgram(hiprtcProgram *handle) {
  delete &program_of(*handle);
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram handle, int options, const char **option) {
  Program &program = program_of(handle);
  std::string all;
  for (int i = 0; i < options; i++) all += option[i] + std::string("\n");
  const std::string target = between(all, "--offload-arch=", '\n') + between(all, "--gpu-architecture=", '\n');
  if (!known(target)) abort();  // as the real one does

  // The first compile of a process is the one that a signal spoils.
  if (strikes(kWarmUp)) return HIPRTC_ERROR_COMPILATION;
  const std::vector<Entry> entries = entries_of(program.source);
  if (entries.empty()) return HIPRTC_SUCCESS;
  std::string kernels;
  for (const Entry &entry : entries) kernels += entry.kernel + " ";
  count(state().counts.compiles);
  if (strikes(kAbort, kernels)) abort();
  if (strikes(kCompile, kernels)) {
    program.log = "kernel.cu:1:1: error: injected compile error";
    return HIPRTC_ERROR_COMPILATION;
  }

  const std::string text = host_source(program.source, arch_of(target), entries);
  const std::string name = std::to_string(std::hash<std::string>()(text)) + ".so";
  const fs::path library = fs::read_symlink(home() / "build") / name;
  if (!fs::exists(library) && !build(text, library, program.log)) return HIPRTC_ERROR_COMPILATION;
  program.code = target + "\n" + kernels + "\n" + library.string() + "\n" + '\0';
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram handle, size_t *bytes) {
  *bytes = program_of(handle).code.size();
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetCode(hiprtcProgram handle, char *into) {
  program_of(handle).code.copy(into, std::string::npos);
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram handle, size_t *bytes) {
  *bytes = program_of(handle).log.size();
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetProgramLog(hiprtcProgram handle, char *into) {
  program_of(handle).log.copy(into, std::string::npos);
  return HIPRTC_SUCCESS;
}

#pragma GCC visibility push(default)
extern "C" int amd_comgr_get_isa_metadata(const char *isa, uint64_t *) {
  return !known(between(isa, "amdhsa--", '\0'));
}
extern "C" int amd_comgr_destroy_metadata(uint64_t) { return 0; }
#pragma GCC visibility pop
