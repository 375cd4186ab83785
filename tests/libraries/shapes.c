/* A library that behaves as Futhark's do where nybble's own do not: a borrowed array has no reference count,
 * a result may be its input, consuming overwrites aliases, and `restore` trusts its bytes. shapes.json
 * describes it. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct context {
  char* error;
  int64_t live;
};
struct memory {
  int count;
  int32_t data[];
};
struct array {
  struct memory* memory;
  int32_t* data;
  int64_t size;
};
/* #none | #some []i32 f32, and also the record {items, weight}. */
struct option {
  int tag;
  struct array items;
  float weight;
};
struct options {
  int64_t size;
  float weights[8];
};

static void* copy(struct context* ctx, const void* value, size_t size) {
  return ctx->live++, memcpy(malloc(size), value, size);
}
static int drop(struct context* ctx, void* value) { return ctx->live--, free(value), 0; }
static int fail(struct context* ctx, const char* text) {
  return ctx->error = strcpy(malloc(strlen(text) + 1), text), 2;
}
static struct array share(struct array array) { return array.memory->count++, array; }
static void release(struct array array) {
  if (array.memory != NULL && --array.memory->count == 0) free(array.memory);
}
static struct array fresh(const void* data, int64_t size) {
  struct memory* memory = malloc(sizeof *memory + 4 * size);
  memory->count = 1;
  return (struct array){memory, memcpy(memory->data, data, 4 * size), size};
}

void* futhark_context_config_new(void) { return malloc(1); }
void futhark_context_config_free(void* cfg) { free(cfg); }
void futhark_context_config_set_cache_file(void* cfg, const char* path) {}
int futhark_context_config_set_tuning_param(void* cfg, const char* name, size_t value) {
  return strcmp(name, "known");
}
void* futhark_context_new(void* cfg) { return calloc(1, sizeof(struct context)); }
void futhark_context_free(struct context* ctx) {
  if (ctx->live != 0) abort();
  free(ctx);
}
int futhark_context_sync(struct context* ctx) { return 0; }
char* futhark_context_get_error(struct context* ctx) {
  char* error = ctx->error;
  return ctx->error = NULL, error;
}

void* new_array(struct context* ctx, void* data, int64_t size) {
  struct array a = fresh(data, size);
  return copy(ctx, &a, sizeof a);
}
void* new_raw(struct context* ctx, void* data, int64_t size) {
  struct array a = {NULL, data, size};
  return copy(ctx, &a, sizeof a);
}
int free_array(struct context* ctx, struct array* a) { return release(*a), drop(ctx, a); }
int values(struct context* ctx, struct array* a, void* data) { return memcpy(data, a->data, 4 * a->size), 0; }
void* values_raw(struct context* ctx, struct array* a) { return a->data; }
int64_t* array_shape(struct context* ctx, struct array* a) { return &a->size; }

int new_some(struct context* ctx, void** out, struct array* items, float weight) {
  return *out = copy(ctx, &(struct option){1, share(*items), weight}, sizeof(struct option)), 0;
}
int new_none(struct context* ctx, void** out) {
  return *out = copy(ctx, &(struct option){0, fresh("", 0), 0}, sizeof(struct option)), 0;
}
int free_option(struct context* ctx, struct option* o) { return release(o->items), drop(ctx, o); }
int tag_of(struct context* ctx, struct option* o) { return o->tag; }
int items_of(struct context* ctx, void** out, struct option* o) {
  struct array a = share(o->items);
  return *out = copy(ctx, &a, sizeof a), 0;
}
int weight_of(struct context* ctx, float* out, struct option* o) { return *out = o->weight, 0; }
int open_none(struct context* ctx, struct option* o) { return 0; }
int open_some(struct context* ctx, void** items, float* weight, struct option* o) {
  return items_of(ctx, items, o) | weight_of(ctx, weight, o);
}
int store(struct context* ctx, struct option* o, char** place, size_t* size) {
  *size = 37 + 4 * o->items.size;
  if (place == NULL) return 0;
  char* p = *place;
  memcpy(p, "b\2\0 i32", 7), memcpy(p + 7, &o->tag, 4), memcpy(p + 11, "b\2\0 f32", 7),
      memcpy(p + 18, &o->weight, 4);
  memcpy(p + 22, "b\2\1 i32", 7), memcpy(p + 29, &o->items.size, 8),
      memcpy(p + 37, o->items.data, 4 * o->items.size);
  return 0;
}
void* restore(struct context* ctx, const char* p) {
  if (memcmp(p, "b\2\0 i32", 7) | memcmp(p + 11, "b\2\0 f32", 7) | memcmp(p + 22, "b\2\1 i32", 7))
    return NULL;
  struct option o;
  memcpy(&o.tag, p + 7, 4), memcpy(&o.weight, p + 18, 4), memcpy(&o.items.size, p + 29, 8);
  o.items = fresh(p + 37, o.items.size);
  return copy(ctx, &o, sizeof o);
}

int new_options(struct context* ctx, void** out, struct option** items, int64_t size) {
  struct options all = {size, {0}};
  if (size > 8) return fail(ctx, "too many");
  while (size-- > 0) all.weights[size] = items[size]->weight;
  return *out = copy(ctx, &all, sizeof all), 0;
}
int free_options(struct context* ctx, struct options* all) { return drop(ctx, all); }
int64_t* options_shape(struct context* ctx, struct options* all) { return &all->size; }
int get_option(struct context* ctx, void** out, struct options* all, int64_t i) {
  return *out = copy(ctx, &(struct option){1, fresh("", 0), all->weights[i]}, sizeof(struct option)), 0;
}
int set_option(struct context* ctx, struct options* all, struct option* o, int64_t i) {
  return all->weights[i] = o->weight, 0;
}

int entry_same(struct context* ctx, void** out, struct array* a) {
  if (a->size == 0) return fail(ctx, "it is empty\n");
  struct array alias = a->memory != NULL ? share(*a) : *a;
  return *out = copy(ctx, &alias, sizeof alias), 0;
}
int entry_bump(struct context* ctx, void** out, struct array* a) {
  return a->data[0]++, entry_same(ctx, out, a);
}
int entry_bump_record(struct context* ctx, void** out, struct option* o) {
  return o->items.data[0]++, new_some(ctx, out, &o->items, o->weight);
}
int entry_echo(struct context* ctx, void** out, struct option* o) {
  return o->tag ? new_some(ctx, out, &o->items, o->weight) : new_none(ctx, out);
}
int entry_live(struct context* ctx, int64_t* out) { return *out = ctx->live, 0; }
