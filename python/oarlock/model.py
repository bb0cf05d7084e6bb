"""A model: its inputs, its outputs, and the programs that a job trains."""

from collections.abc import Sequence
from typing import Any

from oarlock import _core, layers
from oarlock._core import Program
from oarlock.builder import Builder
from oarlock.enums import DataType, DataTypeLike, as_data_type
from oarlock.errors import InvalidArgumentError
from oarlock.paths import PathLike
from oarlock.settings import as_json, is_bucketized
from oarlock.tensor import Tensor

# The names through which a program meets a job, as in models/conventions.h.
LABEL, WEIGHT, DENSE, SPARSE, VALUES = "label", "weight", "dense", "sparse", "values"
PREDICTION, LOSS, PLACES = "prediction", "loss", "places"


def _without_fetches(program: Program) -> Program:
    block = program.global_block()
    fetches = [op for op in block.all_ops() if op.type == "fetch"]
    for holder in {op.output("Out")[0] for op in fetches}:
        block.remove_var(holder)
    for op in fetches:
        block.remove_op(op)
    return program


def _side_by_side(columns: Sequence[Tensor]) -> Tensor:
    return columns[0] if len(columns) == 1 else layers.concat(columns)


class Model(Builder):
    """Make its inputs, apply layers to them, and end with one of the output methods.

    One thread at a time may build it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._options: dict[str, dict[str, Any]] = {}  # Of the features, by feed.
        self.objective: str | None = None  # The default of data.objective in train().

    def input(
        self,
        name: str,
        shape: Sequence[int],
        dtype: DataTypeLike = DataType.FP32,
        lod_level: int = 0,
    ) -> Tensor:
        """Any feed. Asking for the same one again gives the same variable."""
        block = self.main.global_block()
        if name in self.main.feed_target_names():
            known = self[name]
            form = (known.shape, known.dtype, known.lod_level)
            if form != (tuple(shape), as_data_type(dtype), lod_level):
                raise InvalidArgumentError(f"the model already has the input {known!r}")
            return known
        with self.atomic():
            variable = block.create_var(self._free(name), shape, dtype, lod_level=lod_level)
            block.append_feed(variable)
            return Tensor(self, variable)

    def _feature(self, kind: str, name: str, options: dict[str, Any], size: int = 1) -> Tensor:
        feed = f"{kind}.{name}"
        if self.block.has_var_recursive(feed) and self._options.get(feed, {}) != options:
            raise InvalidArgumentError(f"the model already reads {name!r} with other options")
        if kind == SPARSE:
            tensor = self.input(feed, (-1,), DataType.INT64, lod_level=1)
        else:
            tensor = self.input(feed, (-1, size))
        self._options[feed] = options
        return tensor

    def sparse_input(
        self, name: str, *, split: str = "", raw: bool = False, **settings: Any
    ) -> Tensor:
        """A feature of categories: one sequence of keys a row. The options are the job file's."""
        return self._feature(SPARSE, name, {"split": split, "raw": raw, **settings})

    def sparse_values(self, name: str) -> Tensor:
        """The number beside each key of a sparse_input() that is weighted."""
        if not self._options.get(f"{SPARSE}.{name}", {}).get("weighted"):
            raise InvalidArgumentError(f"call sparse_input({name!r}, weighted=True) first")
        return self.input(f"{VALUES}.{name}", (-1, 1), lod_level=1)

    def dense_input(self, *names: str, size: int = 1, **settings: Any) -> Tensor:
        """Features of `size` numbers, side by side in this order. Options are the job file's."""
        if is_bucketized(settings):
            raise InvalidArgumentError("buckets are categories; use sparse_input(name, buckets=N)")
        options = settings if size == 1 else {"size": size, **settings}
        with self.atomic():
            return _side_by_side([self._feature(DENSE, name, options, size) for name in names])

    def label(self, *names: str) -> Tensor:
        """Each row's value of the job's one label, or of these, side by side in this order."""
        with self.atomic():
            feeds = [f"{LABEL}.{name}" for name in names] or [LABEL]
            return _side_by_side([self.input(feed, (-1, 1)) for feed in feeds])

    def weight(self) -> Tensor:
        """data.weight for each row."""
        return self.input(WEIGHT, (-1, 1))

    def places(self, count: int = 0, device: str = "") -> Tensor:
        """What each trainer spreads its work over: threads of "cpu", or GPUs of "cuda".

        A count of 0 is all of them, and no device is whichever runs the program.
        """
        with self.inside(self.main.global_block()):
            return self.op("get_places", PLACES, device_count=count, device_type=device.upper())

    def _labels_for(self, outputs: Tensor) -> Tensor:
        labels = max(outputs.shape[1], 1) if len(outputs.shape) == 2 else 1
        return self.input(LABEL, (-1, labels))

    def output_logit(self, logit: Tensor, weight: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Sets the prediction to sigmoid(logit), and the loss to its mean log loss.

        `logit` has a column for each of the job's labels. `weight` multiplies each row's loss.
        """
        with self.atomic():
            losses = layers.sigmoid_cross_entropy(logit, self._labels_for(logit))
            if weight is not None:
                losses = losses * weight
            return self.op("sigmoid", PREDICTION, X=logit), self.op("mean", LOSS, X=losses)

    def output_value(self, value: Tensor, weight: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """For a regression: sets the prediction to `value`, and the loss to its mean squared error.

        `value` has a column for each of the job's labels. `weight` multiplies each row's loss.
        """
        with self.atomic():
            losses = layers.squared_error(value, self._labels_for(value))
            outputs = self.output(value, losses if weight is None else losses * weight)
        self.objective = "regression"
        return outputs

    def output_classes(self, logits: Tensor, weight: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """For many classes: sets the prediction to softmax(logits), and the loss to its log loss.

        `logits` has a column for each of data.classes. `weight` multiplies each row's loss.
        """
        with self.atomic():
            greatest = self.op("reduce_max", X=logits, dim=[1], keep_dim=True)
            shifted = self.op("elementwise_sub", X=logits, Y=greatest, axis=0)
            total = self.op("reduce_sum", X=self.op("exp", X=shifted), dim=[1], keep_dim=True)
            losses = self.op("log", X=total) - layers.dot(shifted, self._labels_for(logits))
            chances = self.op("softmax", X=logits)
            outputs = self.output(chances, losses if weight is None else losses * weight)
        self.objective = "multiclass"
        return outputs

    def output(self, prediction: Tensor, loss: Tensor) -> tuple[Tensor, Tensor]:
        """Sets the prediction, of the first label or of all, and the loss, whose mean is taken."""
        with self.atomic():
            return self.op("assign", PREDICTION, X=prediction), self.op("mean", LOSS, X=loss)

    def programs(self) -> tuple[Program, Program]:
        """Copies of main and startup, with only what the prediction, loss and places need."""
        block = self.main.global_block()
        if not (block.has_var(PREDICTION) and block.has_var(LOSS)):
            raise InvalidArgumentError(
                "the model has no prediction and loss yet; "
                "call output_logit(), output_value(), output_classes() or output()"
            )
        targets = [name for name in (PREDICTION, LOSS, PLACES) if block.has_var(name)]
        main = self.main.forward_only().prune(targets)
        kept = main.global_block()
        filled = [v.name for v in self.startup.global_block().all_vars() if kept.has_var(v.name)]
        return main, _without_fetches(self.startup.prune(filled))

    def _with_sources(self, feeds: Sequence[str]) -> list[str]:
        """`feeds`, and those of the declared features that they are made from."""
        declared = {feed.lower(): feed for feed in self._options}
        needed = list(feeds)
        for feed in needed:  # It grows.
            kind, _, name = feed.partition(".")
            options = self._options.get(feed, {})
            sources = [name] if kind == VALUES else list(options.get("cross", ()))
            for source in [*sources, options.get("share")]:
                found = source and declared.get(f"{SPARSE}.{source}".lower())
                if found and found not in needed:
                    needed.append(found)
        return needed

    def columns(self) -> dict[str, list[Any]]:
        """data.dense and data.sparse, for the columns that the model needs.

        There is no `dense` if the model reads all dense columns as the one feed of that name.
        """
        columns: dict[str, list[Any]] = {DENSE: [], SPARSE: []}
        feeds = self.programs()[0].feed_target_names()
        for feed in self._with_sources(feeds):
            kind, _, name = feed.partition(".")
            entry = {"name": name, **self._options.get(feed, {})}
            if kind == DENSE:
                columns[DENSE].append(entry if len(entry) > 1 else name)
            elif kind == SPARSE:
                columns[SPARSE].append(entry)
        if DENSE in feeds:
            del columns[DENSE]
        return columns

    def declared_inputs(self, *, objective: bool = True) -> bytes:
        """What a job must not contradict, as a saved model's inputs.json."""
        data: dict[str, Any] = {DENSE: [], SPARSE: []}
        for feed in self._with_sources(self.programs()[0].feed_target_names()):
            kind, _, name = feed.partition(".")
            options = self._options.get(feed, {}).items()
            given = {k: v for k, v in options if v is not None and (v or k not in ("split", "raw"))}
            if given:
                data[kind].append({"name": name, **given})
        if objective and self.objective:
            data["objective"] = self.objective
        shared = [name for name, is_shared in self._is_shared.items() if is_shared]
        return as_json({"data": data, "shared_tables": shared}).encode(errors="backslashreplace")

    def save(self, folder: PathLike) -> None:
        """Writes programs() as the folder that a job file's model.program names."""
        _core.save_model(*self.programs(), folder, self.declared_inputs())
