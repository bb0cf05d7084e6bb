/* Oarlock's C API: opens a model and scores with it. C99.
 *
 * Errors. A function that can fail returns NULL, or an error that the caller must free. After an
 * error, a handle that it was to make is NULL, and the other arguments are as they were.
 *
 * Null pointers. A function that can fail refuses one, unless it says otherwise or the array is
 * empty. Any other returns 0 or NULL for it, as for an index that is out of range.
 *
 * Ownership. What comes from a _new or _open function goes to the matching _free function, in any
 * order. A const pointer that is returned belongs to the handle that it came from, and lasts until
 * that is changed or freed. Arguments are copied, unless a function says otherwise.
 *
 * Threads. Any number of threads may use a handle through const pointers, so they may share a
 * predictor. While a call changes a handle, no other may use it.
 */
#ifndef OARLOCK_H_
#define OARLOCK_H_

#include <stddef.h>
#include <stdint.h>

/* It rises when functions are added. None is changed or removed in liboarlock.so.1. */
#define OARLOCK_API_VERSION 2

/* Error codes. Take one that is not listed here as OARLOCK_FAILED. */
#define OARLOCK_OK 0
#define OARLOCK_INVALID_ARGUMENT 1 /* A mistake in the arguments, the model or the data. */
#define OARLOCK_OUT_OF_MEMORY 2
#define OARLOCK_FAILED 3

/* Types of elements. */
#define OARLOCK_BOOL 1
#define OARLOCK_INT16 2
#define OARLOCK_INT32 3
#define OARLOCK_INT64 4
#define OARLOCK_FP16 5
#define OARLOCK_FP32 6
#define OARLOCK_FP64 7

/* Kinds of raw columns. */
#define OARLOCK_DENSE 1  /* Numbers, also those that are put into buckets. */
#define OARLOCK_SPARSE 2 /* Categories. */

#ifdef __cplusplus
extern "C" {
#endif

typedef struct OarlockError OarlockError;
typedef struct OarlockTensor OarlockTensor;
typedef struct OarlockTensors OarlockTensors;
typedef struct OarlockScope OarlockScope;
typedef struct OarlockOptions OarlockOptions;
typedef struct OarlockPredictor OarlockPredictor;
typedef struct OarlockInfo OarlockInfo;

#pragma GCC visibility push(default)

/* The OARLOCK_API_VERSION of the loaded library. */
int32_t oarlock_api_version(void);
/* Its release, such as "0.1.0". */
const char* oarlock_version(void);

/* ---- Errors ---- */

int32_t oarlock_error_code(const OarlockError* error);
/* Never NULL: it is "" for no error. */
const char* oarlock_error_message(const OarlockError* error);
void oarlock_error_free(OarlockError* error);

/* ---- Tensors by name: the inputs or outputs of a run ---- */

OarlockError* oarlock_tensors_new(OarlockTensors** tensors);
void oarlock_tensors_free(OarlockTensors* tensors);
/* Adds or replaces a tensor, with no LoD. `data` is row-major, and `bytes` must fit the shape. */
OarlockError* oarlock_tensors_set(OarlockTensors* tensors, const char* name, int32_t type,
                                  const int64_t* shape, size_t rank, const void* data,
                                  size_t bytes);
/* Gives a tensor one more level of detail, inside those that it has. Sequence i is [offsets[i],
 * offsets[i + 1]) of the next level's sequences, or of the rows. A run checks the offsets. */
OarlockError* oarlock_tensors_add_lod(OarlockTensors* tensors, const char* name,
                                      const int64_t* offsets, size_t count);
const OarlockTensor* oarlock_tensors_find(const OarlockTensors* tensors, const char* name);

int32_t oarlock_tensor_type(const OarlockTensor* tensor);
size_t oarlock_tensor_rank(const OarlockTensor* tensor);
const int64_t* oarlock_tensor_shape(const OarlockTensor* tensor);
const void* oarlock_tensor_data(const OarlockTensor* tensor);
size_t oarlock_tensor_bytes(const OarlockTensor* tensor);
size_t oarlock_tensor_lod_levels(const OarlockTensor* tensor);
/* A level's offsets, and their number. Level 0 is the outermost. */
const int64_t* oarlock_tensor_lod(const OarlockTensor* tensor, size_t level);
size_t oarlock_tensor_lod_count(const OarlockTensor* tensor, size_t level);

/* ---- Scopes: parameters by name, which predictors share ---- */

OarlockError* oarlock_scope_new(OarlockScope** scope);
void oarlock_scope_free(OarlockScope* scope);
/* Predictors that are already open keep the value that they have. */
OarlockError* oarlock_scope_set(OarlockScope* scope, const char* name, const OarlockTensor* value);
const OarlockTensor* oarlock_scope_find(const OarlockScope* scope, const char* name);

/* ---- Options. Set one of the path, the files and the buffers. ---- */

OarlockError* oarlock_options_new(OarlockOptions** options);
void oarlock_options_free(OarlockOptions* options);
/* An export, a job's folder, or Paddle's inference model: its folder, its program file, or the
 * prefix that its .pdmodel and .pdiparams share. */
OarlockError* oarlock_options_set_path(OarlockOptions* options, const char* path);
/* `parameters` is a combined file, a folder with one file for each variable, or NULL. */
OarlockError* oarlock_options_set_files(OarlockOptions* options, const char* program,
                                        const char* parameters);
/* The contents of a program file, and of a combined parameter file or NULL. They are not copied
 * here: keep them until oarlock_predictor_open returns. */
OarlockError* oarlock_options_set_buffers(OarlockOptions* options, const void* program,
                                          size_t program_bytes, const void* parameters,
                                          size_t parameter_bytes);
/* Opening then changes the scope: it puts the model's parameters there, and takes from there those
 * that the model lacks. Keep it until oarlock_predictor_open returns. NULL is no scope. */
OarlockError* oarlock_options_set_scope(OarlockOptions* options, OarlockScope* scope);
/* "cpu", which is the default, "cuda" or "cuda:N". */
OarlockError* oarlock_options_set_device(OarlockOptions* options, const char* device);
/* Switches off one more of the passes that `oarlock passes` lists. */
OarlockError* oarlock_options_skip_pass(OarlockOptions* options, const char* name);
/* The folder gets the program as Graphviz: as it came, and after each pass. */
OarlockError* oarlock_options_set_dump_folder(OarlockOptions* options, const char* folder);

/* ---- Predictors ---- */

OarlockError* oarlock_predictor_open(const OarlockOptions* options, OarlockPredictor** predictor);
void oarlock_predictor_free(OarlockPredictor* predictor);

/* "" unless the model is an export. */
const char* oarlock_model_id(const OarlockPredictor* predictor);
/* The steps that it was trained for; -1 for a model that no job trained. */
int64_t oarlock_model_step(const OarlockPredictor* predictor);

size_t oarlock_input_count(const OarlockPredictor* predictor);
const OarlockInfo* oarlock_input(const OarlockPredictor* predictor, size_t index);
size_t oarlock_output_count(const OarlockPredictor* predictor);
const OarlockInfo* oarlock_output(const OarlockPredictor* predictor, size_t index);

const char* oarlock_info_name(const OarlockInfo* info);
int32_t oarlock_info_type(const OarlockInfo* info);
size_t oarlock_info_rank(const OarlockInfo* info);
/* -1 where any size will do. */
const int64_t* oarlock_info_shape(const OarlockInfo* info);
size_t oarlock_info_lod_levels(const OarlockInfo* info);

/* Takes exactly the model's inputs, and replaces what `outputs` holds with its outputs. It runs on
 * the calling thread. */
OarlockError* oarlock_run(const OarlockPredictor* predictor, const OarlockTensors* inputs,
                          OarlockTensors* outputs);

/* ---- Raw rows, for a model that a job trained. Any other has no columns. ---- */

/* A column that several features read is listed for each, and given once. */
size_t oarlock_column_count(const OarlockPredictor* predictor);
const char* oarlock_column_name(const OarlockPredictor* predictor, size_t index);
int32_t oarlock_column_kind(const OarlockPredictor* predictor, size_t index);
/* What stands between the values of a list; "" for a column with one value a cell. */
const char* oarlock_column_split(const OarlockPredictor* predictor, size_t index);

/* The labels that the model predicts. Since API version 2. */
size_t oarlock_label_count(const OarlockPredictor* predictor);
const char* oarlock_label_name(const OarlockPredictor* predictor, size_t index);

/* Writes one prediction for each row: the first label's. A bad row is an error that names it.
 *
 * `columns` may be in any order and case, and those that the model does not read are ignored.
 * `cells` has rows * column_count texts, row after row, each as a file would have it but with no
 * quoting. A NULL cell is empty. `cell_bytes` has their lengths, or is NULL if they end in a zero
 * byte. */
OarlockError* oarlock_predict(const OarlockPredictor* predictor, const char* const* columns,
                              size_t column_count, const char* const* cells,
                              const size_t* cell_bytes, size_t rows, float* predictions);
/* The same, with a prediction for each label, row after row. `capacity` is how many floats
 * `predictions` has room for; less than rows * oarlock_label_count is an error. Since API version
 * 2. */
OarlockError* oarlock_predict_labels(const OarlockPredictor* predictor, const char* const* columns,
                                     size_t column_count, const char* const* cells,
                                     const size_t* cell_bytes, size_t rows, float* predictions,
                                     size_t capacity);
/* Replaces what `inputs` holds with the inputs of oarlock_run for such rows. */
OarlockError* oarlock_encode(const OarlockPredictor* predictor, const char* const* columns,
                             size_t column_count, const char* const* cells,
                             const size_t* cell_bytes, size_t rows, OarlockTensors* inputs);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* OARLOCK_H_ */
