/* For the C programs here. It comes after the library's header. */
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
  if (!(condition)) return fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

static int fails_with(struct futhark_context* ctx, int code, const char* words) {
  char* error = futhark_context_get_error(ctx);
  const int matches = code == FUTHARK_PROGRAM_ERROR && error != NULL && strstr(error, words) != NULL;
  if (!matches) fprintf(stderr, "code %d: %s\n", code, error != NULL ? error : "no message");
  free(error);
  return matches;
}
