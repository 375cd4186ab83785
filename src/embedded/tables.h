/* How a built library describes itself to its runtime. This is C99: it is copied into the library's source.
 */
#ifndef NYBBLE_TABLES_H
#define NYBBLE_TABLES_H

#include <stddef.h>
#include <stdint.h>

enum { NYBBLE_SCALAR, NYBBLE_ARRAY, NYBBLE_RECORD, NYBBLE_DATA, NYBBLE_PAYLOAD };
/* AArch64 has only the last. */
enum { NYBBLE_AVX512, NYBBLE_AVX2, NYBBLE_BASELINE, NYBBLE_TIERS };
/* A formula for a size is in prefix form. A number is followed by its value, and an extent by a slot and an
 * axis. */
enum { NYBBLE_NUMBER, NYBBLE_EXTENT, NYBBLE_ADD, NYBBLE_MULTIPLY, NYBBLE_DIVIDE, NYBBLE_MIN, NYBBLE_MAX };

struct nybble_type;

/* Every value is a list of leaves: scalars, arrays and data values. */
struct nybble_leaf {
  const char* primitive; /* Futhark's name, right-aligned in four characters. */
  int bytes;
  int rank;
  const int64_t* extents;         /* Null, or negative, where any will do. */
  const struct nybble_type* data; /* Null unless it is a data value. */
  int word, extents_word;         /* Its places in an object, if it is in a payload: see runtime/object.h. */
};

struct nybble_field {
  const struct nybble_type* type;
  int first_leaf;
  int axis; /* Unless negative, the field is just this extent of that leaf, which has no elements. */
};

struct nybble_type {
  int kind;
  const char* name;
  int leaf_count;
  const struct nybble_leaf* leaves;
  /* A data type has a field for each constructor, which is a record of the payload. */
  int field_count;
  const struct nybble_field* fields;
  int objects, buffers, words; /* Of an object with this payload. */
};

/* One leaf of an entry's inputs or outputs. */
struct nybble_operand {
  const char* name;
  const char* dtype;
  int dlpack_code; /* Negative if there is none. */
  int dlpack_bits;
  int is_shape; /* It has no elements, and carries the logical shape of a quantised tensor. */
  int is_consumed;
  int slot; /* Among the code's arguments or results. Negative for a constant result. */
  uint64_t constant;
  /* For each axis of a result whose memory is set aside before the call. For a data value that is passed: the
   * rank and the extents of each argument that follows it only to give sizes, and then 0. */
  const int64_t* formulas;
};

struct nybble_variant {
  void (*code)(void);
  /* The message for each positive status, in which the byte 1 stands for the next size. */
  const char* const* failures;
  /* A call on row-major arguments passes it by, since later code serves those better. */
  int is_for_strides;
};

struct nybble_side {
  int count;
  const struct nybble_type* const* types;
  const struct nybble_operand* operands;
  int slots;
};

struct nybble_entry {
  const char* name;
  struct nybble_side inputs;
  struct nybble_side outputs;
  /* Whether only the last variant knows that an axis of 1 may stretch. */
  int last_broadcasts;
  /* Each list ends with one that takes every size, and then with a null. */
  const struct nybble_variant* variants[NYBBLE_TIERS];
};

/* An input is a handle or the address of a scalar. An output is the address of either. */
struct nybble_services {
  void* (*config_new)(void);
  void (*config_free)(void* config);
  void* (*context_new)(void);
  void (*context_free)(void* context);
  char* (*take_error)(void* context);
  char* (*report)(void* context);
  void (*clear_caches)(void);
  void (*set_threads)(void* context, int count, void (*run)(void*, int, void (*)(void*, int), void*),
                      void* pool);
  const char* (*instruction_set)(void);

  void* (*array_new)(void* context, const struct nybble_type* type, const void* data, const int64_t* shape,
                     int borrow);
  int (*array_values)(void* context, const struct nybble_type* type, const void* array, void* data);
  void* (*array_data)(void* context, const struct nybble_type* type, const void* array);
  const int64_t* (*array_shape)(void* context, const struct nybble_type* type, const void* array);
  int (*array_index)(void* context, const struct nybble_type* type, const void* array, void* out,
                     const int64_t* index);
  int (*release)(void* context, const struct nybble_type* type, void* value);

  int (*record_new)(void* context, const struct nybble_type* type, void* out, const void* const* fields);
  int (*project)(void* context, const struct nybble_type* type, const void* record, int field, void* out);
  int (*construct)(void* context, const struct nybble_type* type, int tag, void* out,
                   const void* const* fields);
  int (*variant)(void* context, const struct nybble_type* type, const void* value);
  int (*destruct)(void* context, const struct nybble_type* type, int tag, void* const* outputs,
                  const void* value);
  int (*store)(void* context, const struct nybble_type* type, const void* value, void** bytes, size_t* count);
  void* (*restore)(void* context, const struct nybble_type* type, const void* bytes);

  int (*call)(void* context, const struct nybble_entry* entry, void* const* outputs,
              const void* const* inputs);
  /* Here there is one of each for every leaf, and a DLTensor stands in for an array's handle. */
  int (*call_dlpack)(void* context, const struct nybble_entry* entry, void* const* outputs,
                     const void* const* inputs);
};

#endif
