#include "aot/toolchain.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <vector>

#include "codegen/objects.h"
#include "nybble/error.h"
#include "nybble/mapping.h"

namespace nybble::aot {
namespace {

class Workshop {
 public:
  explicit Workshop(std::string compiler) : compiler_(std::move(compiler)) {
    std::error_code ignored;  // `mkdtemp` reports it.
    folder_ = std::filesystem::temp_directory_path(ignored) / "nybble-XXXXXX";
    if (mkdtemp(folder_.data()) == nullptr)
      throw FileError(fmt::format("cannot make a temporary folder: {}", std::strerror(errno)));
  }
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::string path(std::string_view name) const { return fmt::format("{}/{}", folder_, name); }

  void run(const std::vector<std::string>& options) const {
    std::istringstream command(compiler_);
    std::vector<std::string> words(std::istream_iterator<std::string>(command), {});
    words.insert(words.end(), options.begin(), options.end());
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    const std::string log = path("log");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child = 0;
    const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
      throw Error(fmt::format("cannot run the C compiler `{}`: {}", words[0], std::strerror(error)));
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    if (status == 0) return;
    constexpr size_t longest_output = 4000;
    std::ifstream output(log);
    throw Error(fmt::format("the C compiler `{}` failed:\n{}", compiler_,
                            std::string(std::istreambuf_iterator(output), {}).substr(0, longest_output)));
  }

 private:
  std::string compiler_;
  std::string folder_;
};

}  // namespace

Binaries compile_binaries(const std::string& source, const std::string& stem, const std::string& compiler) {
  const Workshop workshop(compiler);
  const std::string text = workshop.path(stem + ".c");
  const std::string object = workshop.path("library.o");
  const std::string shared = workshop.path("library.so");
  serial::write_text(text, source);
  workshop.run({"-std=c99", "-O2", "-fPIC", "-c", text, "-o", object});
  workshop.run({"-shared", object, "-o", shared, fmt::format("-Wl,-soname,lib{}.so", stem), "-lm", "-ldl",
                "-pthread"});
  return {serial::read_text(shared), codegen::archive_of(serial::read_text(object), stem + ".o")};
}

}  // namespace nybble::aot
