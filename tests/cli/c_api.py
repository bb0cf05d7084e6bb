"""liboarlock through ctypes, with the prototypes that its header declares."""

import ctypes as c
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from harness import OARLOCK, ROOT

BUILD = Path(OARLOCK).resolve().parents[1]
LIBRARY = BUILD / "lib/liboarlock.so.1"
HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "capi/oarlock.h").read_text(), flags=re.DOTALL)
DEFINED = {name: int(value) for name, value in re.findall(r"#define OARLOCK_(\w+) (\d+)", HEADER)}
PROTOTYPES = {
    name: (result, [each.split()[:-1] for each in parameters.split(",") if each != "void"])
    for result, name, parameters in re.findall(
        r"^([\w *]+) oarlock_(\w+)\((.*?)\);", HEADER, re.MULTILINE | re.DOTALL
    )
}
DTYPES = {DEFINED["FP32"]: np.dtype("float32"), DEFINED["INT64"]: np.dtype("int64")}
_C_TYPES = {
    "void": None,
    "int32_t": c.c_int32,
    "int64_t": c.c_int64,
    "size_t": c.c_size_t,
    "const char*": c.c_char_p,
}


class ApiError(Exception):
    """Its arguments are the code and the message."""


def _argument(value):
    if isinstance(value, list):
        return (c.c_char_p * len(value))(*map(_argument, value))
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    return str(value).encode() if isinstance(value, str | Path) else value


def _numbers(address, count):
    return np.frombuffer(c.string_at(address, 8 * count), np.int64).tolist()


class Api:
    """api.NAME calls oarlock_NAME, and raises the error that it returns."""

    def __init__(self, library=LIBRARY):
        self.library = c.CDLL(str(library))
        for name, (result, parameters) in PROTOTYPES.items():
            function = getattr(self.library, f"oarlock_{name}")
            function.restype = _C_TYPES.get(result, c.c_void_p)
            function.argtypes = [_C_TYPES.get(" ".join(each), c.c_void_p) for each in parameters]

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self.library, f"oarlock_{name}")(*map(_argument, arguments))
            if PROTOTYPES[name][0] == "OarlockError*" and result:
                error = ApiError(self.error_code(result), self.error_message(result))
                self.error_free(result)
                raise error
            return result.decode() if isinstance(result, bytes) else result

        return call

    def make(self, function, *arguments):
        handle = c.c_void_p()
        getattr(self, function)(*arguments, c.byref(handle))
        return handle

    def open(self, **settings):
        """set_path=["model"] calls oarlock_options_set_path with that argument."""
        options = self.make("options_new")
        try:
            for name, arguments in settings.items():
                getattr(self, f"options_{name}")(options, *arguments)
            return self.make("predictor_open", options)
        finally:
            self.options_free(options)

    def infos(self, predictor, side):
        count = getattr(self, f"{side}_count")(predictor)
        return {
            self.info_name(info): (
                DTYPES[self.info_type(info)].name,
                _numbers(self.info_shape(info), self.info_rank(info)),
                self.info_lod_levels(info),
            )
            for info in (getattr(self, side)(predictor, i) for i in range(count))
        }

    def write(self, tensors, name, array, lod=()):
        (code,) = (code for code, dtype in DTYPES.items() if dtype == array.dtype)
        shape = np.array(array.shape, np.int64)
        self.tensors_set(tensors, name, code, shape, array.ndim, array, array.nbytes)
        for offsets in lod:
            self.tensors_add_lod(tensors, name, np.array(offsets, np.int64), len(offsets))

    def read(self, tensor):
        """The array and its LoD."""
        data = c.string_at(self.tensor_data(tensor), self.tensor_bytes(tensor))
        shape = _numbers(self.tensor_shape(tensor), self.tensor_rank(tensor))
        lod = [
            _numbers(self.tensor_lod(tensor, level), self.tensor_lod_count(tensor, level))
            for level in range(self.tensor_lod_levels(tensor))
        ]
        return np.frombuffer(data, DTYPES[self.tensor_type(tensor)]).reshape(shape), lod

    def score_tensors(self, predictor, given):
        """The one output, for arrays with their LoD by name."""
        inputs, outputs = self.make("tensors_new"), self.make("tensors_new")
        for name, (array, lod) in given.items():
            self.write(inputs, name, array, lod)
        self.run(predictor, inputs, outputs)
        (name,) = self.infos(predictor, "output")
        array, _ = self.read(self.tensors_find(outputs, name))
        self.tensors_free(inputs)
        self.tensors_free(outputs)
        return array

    def score_rows(self, predictor, columns, rows, cell_bytes=None):
        scores = np.empty(len(rows), np.float32)
        cells = [cell for row in rows for cell in row]
        self.predict(predictor, columns, len(columns), cells, cell_bytes, len(rows), scores)
        return scores

    def encoded(self, predictor, columns, rows):
        tensors = self.make("tensors_new")
        cells = [cell for row in rows for cell in row]
        self.encode(predictor, columns, len(columns), cells, None, len(rows), tensors)
        names = self.infos(predictor, "input")
        inputs = {name: self.read(self.tensors_find(tensors, name)) for name in names}
        self.tensors_free(tensors)
        return inputs


def _score(model, columns, rows):
    api = Api()
    predictor = api.open(set_path=[model])
    try:
        return api.score_rows(predictor, columns, rows)
    finally:
        api.predictor_free(predictor)


def score_apart(model, columns, rows):
    """In a new process, as the library cannot be loaded beside the Python package."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_score, model, columns, rows).result()
