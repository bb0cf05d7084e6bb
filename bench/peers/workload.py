"""The sizes and rates that Oarlock and every peer train with."""

LOG_ROWS = 1_000_000
NUMBERS, FIELDS = 13, 26
# Rows in one trainer's step.
BATCH = 1024
# The log's first batches are trained, and the next ones are held out.
TRAIN_BATCHES, TEST_BATCHES = 880, 96
# A peer's first batches are not timed.
WARM_UP_BATCHES = 80

# A table's row is a vector this wide, and one first-order weight.
DIM = 16
NETWORK_INPUTS = FIELDS * DIM + NUMBERS
HIDDEN = {"sparse-heavy": [64, 32], "dense-heavy": [400, 400, 400]}

# The other models have the sparse-heavy network, and Oarlock's default sizes.
TWINNED = ["dlrm", "dcn_v2", "mmoe", "din"]
BOTTOM, CROSS_LAYERS, EXPERTS, TOWERS, ATTENTION = [64], 2, 4, [16], [32]
# din's rows also have a history of this field's values. The field has no empty cell.
ITEM_FIELD, HISTORY_LENGTH = 9, 20

# These are Oarlock's defaults: Adagrad for the table, and Adam for the rest.
SPARSE_LR, DENSE_LR = 0.05, 1e-3
FIRST_ACCUMULATOR = 1e-4
INIT_STD = 0.01
