/* Runs the layer through both headers, and writes both results. Arguments: m, n and k. Reads x, w and the
 * bias. */
#include <stdlib.h>
#include <string.h>

#include "layer_dlpack.h"

/* This needs that header. */
#include "check.h"

static int pool_calls = 0;

static void run_backwards(void* pool, int count, void (*body)(void* job, int index), void* job) {
  *(int*)pool += 1;
  while (count > 0) body(job, --count);
}

static DLTensor tensor(void* data, int code, int bits, int rank, const int64_t* shape) {
  DLTensor made = {data, {kDLCPU, 0}, rank, {(uint8_t)code, (uint8_t)bits, 1}, (int64_t*)shape, NULL, 0};
  return made;
}

int main(int argc, char** argv) {
  CHECK(argc == 4);
  const int64_t m = atoi(argv[1]), n = atoi(argv[2]), k = atoi(argv[3]);
  const size_t inputs = (size_t)(m * k + n * k + n), outputs = (size_t)(m * n);
  float *data = malloc(inputs * sizeof(float)), *result = malloc(outputs * sizeof(float));
  CHECK(fread(data, sizeof(float), inputs, stdin) == inputs);

  struct futhark_context_config* cfg = futhark_context_config_new();
  struct futhark_context* ctx = futhark_context_new(cfg);
  CHECK(futhark_context_get_error(ctx) == NULL);
  struct futhark_f32_2d* x = futhark_new_f32_2d(ctx, data, m, k);
  struct futhark_f32_2d* w = futhark_new_raw_f32_2d(ctx, (unsigned char*)(data + m * k), n, k);
  struct futhark_f32_1d* bias = futhark_new_f32_1d(ctx, data + m * k + n * k, n);
  struct futhark_opaque_mxfp4_2d* packed = NULL;
  CHECK(futhark_entry_pack(ctx, &packed, w) == FUTHARK_SUCCESS);

  void* bytes = NULL;
  size_t size = 0;
  CHECK(futhark_store_opaque_mxfp4_2d(ctx, packed, &bytes, &size) == 0);
  struct futhark_opaque_mxfp4_2d* weights = futhark_restore_opaque_mxfp4_2d(ctx, bytes);
  CHECK(futhark_restore_opaque_mxfp4_2d(ctx, "other") == NULL && fails_with(ctx, 2, "not a stored"));
  free(bytes);

  struct futhark_f32_2d* y = NULL;
  float last = 0;
  CHECK(futhark_entry_linear(ctx, &y, x, weights, bias) == 0 && futhark_context_sync(ctx) == 0);
  CHECK(futhark_shape_f32_2d(ctx, y)[0] == m && futhark_shape_f32_2d(ctx, y)[1] == n);
  CHECK(futhark_values_f32_2d(ctx, y, result) == 0);
  CHECK(futhark_index_f32_2d(ctx, &last, y, m - 1, n - 1) == 0 && last == result[outputs - 1]);
  fwrite(result, sizeof(float), outputs, stdout);

  struct futhark_f32_2d* untouched = NULL;
  struct futhark_f32_1d* longer = futhark_new_f32_1d(ctx, data, n + 1);
  CHECK(fails_with(ctx, futhark_index_f32_2d(ctx, &last, y, m, 0), "out of range"));
  CHECK(fails_with(ctx, futhark_entry_linear(ctx, &untouched, x, weights, longer), "`bias` has size"));
  CHECK(fails_with(ctx, futhark_entry_linear(ctx, &untouched, NULL, weights, bias), "null pointer"));
  CHECK(futhark_free_opaque_mxfp4_2d(ctx, packed) == 0);
  CHECK(fails_with(ctx, futhark_entry_linear(ctx, &untouched, x, packed, bias), "freed"));
  CHECK(fails_with(ctx, futhark_free_opaque_mxfp4_2d(ctx, packed), "freed") && untouched == NULL);
  CHECK(futhark_new_f32_2d(ctx, data, -1, 2) == NULL && fails_with(ctx, 2, "negative"));

  struct futhark_u8_2d *qdata = NULL, *scale = NULL;
  CHECK(futhark_project_opaque_mxfp4_2d_qdata(ctx, &qdata, weights) == 0);
  CHECK(futhark_project_opaque_mxfp4_2d_scale(ctx, &scale, weights) == 0);
  const int64_t w_shape[] = {n, k}, y_shape[] = {m, n};
  const DLTensor in_x = tensor(data, kDLFloat, 32, 2, futhark_shape_f32_2d(ctx, x));
  const DLTensor in_qdata =
      tensor(futhark_values_raw_u8_2d(ctx, qdata), kDLUInt, 8, 2, futhark_shape_u8_2d(ctx, qdata));
  const DLTensor in_scale =
      tensor(futhark_values_raw_u8_2d(ctx, scale), kDLFloat8_e8m0fnu, 8, 2, futhark_shape_u8_2d(ctx, scale));
  const DLTensor in_bias = tensor(data + m * k + n * k, kDLFloat, 32, 1, &n);
  DLTensor out = tensor(memset(result, 0, outputs * sizeof(float)), kDLFloat, 32, 2, y_shape);
  futhark_context_set_thread_pool(ctx, 3, run_backwards, &pool_calls);
  CHECK(futhark_dlpack_linear(ctx, &out, &in_x, &in_qdata, &in_scale, w_shape, &in_bias) == 0 &&
        pool_calls > 0);
  CHECK(fails_with(ctx, futhark_dlpack_linear(ctx, &out, &in_qdata, &in_qdata, &in_scale, w_shape, &in_bias),
                   "dtype"));
  fwrite(result, sizeof(float), outputs, stdout);
  fputs(futhark_instruction_set(), stdout);

  CHECK(!futhark_free_u8_2d(ctx, qdata) && !futhark_free_u8_2d(ctx, scale) &&
        !futhark_free_f32_1d(ctx, longer));
  CHECK(!futhark_free_f32_2d(ctx, x) && !futhark_free_f32_2d(ctx, w) && !futhark_free_f32_2d(ctx, y));
  CHECK(!futhark_free_f32_1d(ctx, bias) && !futhark_free_opaque_mxfp4_2d(ctx, weights));
  futhark_context_free(ctx);
  futhark_context_config_free(cfg);
  free(data);
  free(result);
  return 0;
}
