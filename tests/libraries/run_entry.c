/* Calls entries of a library from standard input, for a processor on which Python does not run here.
 * Arguments: the library, and then for each call its name, m and n.
 * Every entry takes an f32[m, n], and gives a u8 matrix. Each result goes to standard output. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static void* library;

static void* function(const char* pattern, const char* name) {
  char symbol[256];
  snprintf(symbol, sizeof symbol, pattern, name);
  return dlsym(library, symbol);
}

int main(int argc, char** argv) {
  library = dlopen(argv[1], RTLD_NOW);
  if (library == NULL) return fputs(dlerror(), stderr), 1;
  void* (*config_new)(void) = function("futhark_%s", "context_config_new");
  void* (*context_new)(void*) = function("futhark_%s", "context_new");
  void* ctx = context_new(config_new());
  for (char** call = argv + 2; call < argv + argc; call += 3) {
    const int64_t m = atoi(call[1]), n = atoi(call[2]);
    unsigned char* data = malloc(4 * m * n + 1);
    if (fread(data, 4, m * n, stdin) != (size_t)(m * n)) return 1;
    void* (*make)(void*, void*, int64_t, int64_t) = function("futhark_%s", "new_f32_2d");
    int (*entry)(void*, void**, void*) = function("futhark_entry_%s", call[0]);
    const int64_t* (*shape)(void*, void*) = function("futhark_%s", "shape_u8_2d");
    void* (*values)(void*, void*) = function("futhark_%s", "values_raw_u8_2d");
    void* result = NULL;
    if (entry(ctx, &result, make(ctx, data, m, n)) != 0) return fputs(call[0], stderr), 1;
    fwrite(values(ctx, result), 1, shape(ctx, result)[0] * shape(ctx, result)[1], stdout);
  }
  return 0;
}
