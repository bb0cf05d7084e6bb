# Paths are relative to this file. make_log.py writes the two synthetic logs.
data:
  train: [train.csv]
  eval: [test.csv]
  label: clicked
  dense: [price]
  sparse: [user, item, device, {name: tags, split: "|"}]
model: {type: deepfm, embedding_dim: 16, hidden: [64, 32]}
train: {epochs: 2, batch_size: 1024}
