# Criteo's click logs: a label, 13 numbers and 26 categories a line, with tabs between them.
# Criteo AI Lab publishes them at https://ailab.criteo.com/ressources/, under its own terms.
#
# Unpack the Display Advertising Challenge's train.txt into data/. Its test.txt has no labels, so a
# tenth of the rows is held out. The day files of the Terabyte logs have the same layout, and are
# read as they come, gzipped.
#
#   oarlock train job.yaml --out run --trainers 4 --pservers 2
#
# These settings are a starting point. They were not tuned on the logs.
data:
  train: data/train.txt
  eval_fraction: 0.1
  format: criteo  # It names the columns, and uses all of them.
model:
  type: dcn_v2
  embedding_dim: 16
  cross_layers: 3
  hidden: [400, 400, 400]
  batch_norm: true  # Over a lane's rows: 4096 / 16.
  dropout: 0.1
optimizer:
  dense: {type: adam, lr: 0.001, clip_norm: 10}
  # Most keys are rare. With this decay, a row remembers about 10,000 steps, which is one epoch.
  sparse: {type: adagrad, lr: 0.05, decay: 0.0001}
schedule:
  warmup_steps: 200
  plateau_factor: 0.1  # After an epoch that brings nothing.
evaluation:
  every_epochs: 1
  patience: 2  # The job's model is then the best epoch's.
train:
  epochs: 10  # At most.
  batch_size: 4096
