/* Sums, a recursive type and a consumed input, through the header of data.ny. */
#include "data_dlpack.h"

#include <stdlib.h>
#include <string.h>

#include "check.h"

int main(void) {
  struct futhark_context* ctx = futhark_context_new(NULL);
  float numbers[] = {2, 3, 4}, result = 0;
  struct futhark_f32_1d* two = futhark_new_raw_f32_1d(ctx, (unsigned char*)numbers, 2);
  struct futhark_f32_1d *three = futhark_new_f32_1d(ctx, numbers, 3), *out = NULL;

  struct futhark_opaque_shape* box = NULL;
  uint16_t tint = 0;
  CHECK(fails_with(ctx, futhark_new_opaque_shape_Box(ctx, &box, three, 0), "must be 2"));
  CHECK(futhark_new_opaque_shape_Box(ctx, &box, two, 0x3f80) == 0 &&
        futhark_variant_opaque_shape(ctx, box) == 1);
  CHECK(futhark_dlpack_area(ctx, &result, box) == 0 && result == 7);
  CHECK(fails_with(ctx, futhark_destruct_opaque_shape_Point(ctx, box), "is Box, not Point"));
  CHECK(futhark_destruct_opaque_shape_Box(ctx, &out, &tint, box) == 0 && tint == 0x3f80);

  /* The box still holds `out`'s memory, so the call must not write there. */
  struct futhark_f32_1d* cleared = NULL;
  CHECK(futhark_entry_clear(ctx, &cleared, &result, out, two) == 0);
  CHECK(futhark_entry_area(ctx, &result, box) == 0 && result == 7);
  CHECK(fails_with(ctx, futhark_entry_clear(ctx, &cleared, &result, out, two), "consumed"));
  const unsigned char* memory = futhark_values_raw_f32_1d(ctx, cleared);
  CHECK(futhark_entry_clear(ctx, &out, &result, cleared, two) == 0 &&
        futhark_values_raw_f32_1d(ctx, out) == memory);

  struct futhark_opaque_list_f32 *tail = NULL, *list = NULL;
  void* bytes = NULL;
  size_t size = 0;
  CHECK(futhark_entry_ramps(ctx, &tail, 100000) == 0 &&
        futhark_new_opaque_list_f32_Cons(ctx, &list, three, tail) == 0);
  CHECK(futhark_store_opaque_list_f32(ctx, list, &bytes, &size) == 0);
  CHECK(!futhark_free_opaque_list_f32(ctx, list) && !futhark_free_opaque_list_f32(ctx, tail));
  CHECK(futhark_entry_total(ctx, &result, futhark_restore_opaque_list_f32(ctx, bytes)) == 0 &&
        result == 100009);
  ((char*)bytes)[size - 1] = 1;
  CHECK(futhark_restore_opaque_list_f32(ctx, bytes) == NULL && fails_with(ctx, 2, "not a stored"));
  free(bytes);
  futhark_context_free(ctx);

  ctx = futhark_context_new(NULL);
  char* report = futhark_context_report(ctx);
  CHECK(strstr(report, "\"live\":0,") != NULL);
  free(report);
  futhark_context_free(ctx);
  return 0;
}
