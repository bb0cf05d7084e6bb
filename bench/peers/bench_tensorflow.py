"""Oarlock's deepfm in TensorFlow: in one process, or asynchronously on its parameter servers."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from peers import workload
from peers.batches import HELD_OUT, LAYOUT, Batches
from peers.harness import Member
from peers.workload import BATCH, DIM, FIELDS

# The type checker's environment has no TensorFlow.
Tensor = Any

# The task of each rank in a cluster.
TASKS = [("chief", 0), ("worker", 0), ("worker", 1), ("ps", 0), ("ps", 1)]
FIRST_PORT = 7000
# A worker runs this many steps for each call from the chief, which spreads the call's cost.
STEPS_PER_CALL = 10


class DeepFm:
    """A step takes only a batch's index and reads its file, so no rows pass through the chief."""

    def __init__(self, batches: Batches, hidden: list[int]) -> None:
        layers = tf_keras.layers
        self.folder = str(batches.folder)
        normal = tf_keras.initializers.RandomNormal(0, workload.INIT_STD, seed=1)
        self.table = layers.Embedding(batches.table_rows(), DIM + 1, normal)
        self.table.build([None])
        self.network = tf_keras.Sequential([layers.Dense(width, "relu") for width in hidden])
        self.network.add(layers.Dense(1))
        self.network.build([None, workload.NETWORK_INPUTS])
        self.number_weights = tf.Variable(tf.zeros([workload.NUMBERS, 1]))
        # The legacy optimizers have fused kernels, and the newer ones do not.
        optimizers = tf_keras.optimizers.legacy
        self.adagrad = optimizers.Adagrad(workload.SPARSE_LR, workload.FIRST_ACCUMULATOR)
        self.adam = optimizers.Adam(workload.DENSE_LR)

    def read(self, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the labels, the numbers and the flattened ids."""
        content = tf.io.read_file(self.folder + "/" + tf.strings.as_string(index))
        sizes = [math.prod(LAYOUT[part].shape) for part in ("labels", "numbers", "ids")]
        words = tf.ensure_shape(tf.io.decode_raw(content, tf.float32), [sum(sizes)])
        labels, numbers, ids = tf.split(words, sizes)
        return labels, tf.reshape(numbers, [BATCH, -1]), tf.bitcast(ids, tf.int32)

    def logits(self, numbers: Tensor, ids: Tensor) -> Tensor:
        distinct, places = tf.unique(ids)
        # The identity makes a worker sum each key's gradients before it sends them.
        rows = tf.identity(self.table(distinct))
        rows = tf.gather(rows, tf.reshape(places, [BATCH, FIELDS]))
        vectors, weights = tf.split(rows, [DIM, 1], axis=2)
        flat, summed = tf.reshape(vectors, [BATCH, -1]), tf.reduce_sum(vectors, 1)
        pairwise = tf.reduce_sum(tf.square(summed), 1) - tf.reduce_sum(tf.square(flat), 1)
        dense = self.network(tf.concat([flat, numbers], 1)) + numbers @ self.number_weights
        return tf.reduce_sum(weights, [1, 2]) + 0.5 * pairwise + tf.reshape(dense, [BATCH])

    def train(self, index: Tensor) -> None:
        labels, numbers, ids = self.read(index)
        with tf.GradientTape() as tape:
            losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, self.logits(numbers, ids))
            loss = tf.reduce_mean(losses)
        groups = [self.table.trainable_weights, [self.number_weights, *self.network.weights]]
        for optimizer, gradients, variables in zip(
            [self.adagrad, self.adam], tape.gradient(loss, groups), groups, strict=True
        ):
            optimizer.apply_gradients(zip(gradients, variables, strict=True))

    def score(self, index: Tensor) -> Tensor:
        _, numbers, ids = self.read(index)
        return self.logits(numbers, ids)


def train_alone(member: Member, batches: Batches) -> DeepFm:
    model = DeepFm(batches, member.job.hidden)
    step = tf.function(model.train)
    for index in member.timed([tf.constant(index) for index in member.own_batches()]):
        step(index)
    return model


def cluster() -> Any:
    addresses: dict[str, list[str]] = {}
    for rank, (role, _) in enumerate(TASKS):
        addresses.setdefault(role, []).append(f"127.0.0.1:{FIRST_PORT + rank}")
    return tf.train.ClusterSpec(addresses)


def train_as_chief(member: Member, batches: Batches) -> DeepFm:
    distribute = tf.distribute
    strategy = distribute.ParameterServerStrategy(
        distribute.cluster_resolver.SimpleClusterResolver(
            cluster(), task_type="chief", task_id=0, rpc_layer="grpc"
        ),
        # Only the table is large enough to be split over the servers.
        distribute.experimental.partitioners.MinSizePartitioner(
            min_shard_bytes=1 << 20, max_shards=cluster().num_tasks("ps")
        ),
    )
    coordinator = distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        model = DeepFm(batches, member.job.hidden)

    def steps_from(first: Tensor) -> None:
        for offset in tf.range(STEPS_PER_CALL):
            strategy.run(model.train, [first + offset])

    call = tf.function(steps_from)

    def train(begin: int, end: int) -> None:
        for first in range(begin, end, STEPS_PER_CALL):
            coordinator.schedule(call, [np.int32(first)])
        coordinator.join()

    train(0, STEPS_PER_CALL)
    member.first_step_done()
    train(STEPS_PER_CALL, workload.WARM_UP_BATCHES)
    member.warm_up_done()
    train(workload.WARM_UP_BATCHES, member.job.batches)
    member.training_done()
    return model


def main() -> None:
    member = Member()
    if member.rank > 0:
        tf.distribute.Server(cluster(), *TASKS[member.rank], protocol="grpc").join()
        return
    batches = Batches(member.job.work)
    train = train_alone if member.job.processes == 1 else train_as_chief
    score = tf.function(train(member, batches).score)
    member.report_training(batches.auc([score(tf.constant(index)) for index in HELD_OUT]))


if __name__ == "__main__":
    main()
