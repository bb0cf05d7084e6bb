# Will a user like a movie? The ratings are GroupLens's, from
# https://grouplens.org/datasets/movielens/, for non-commercial use.
#
#   python prepare_ratings.py ml-latest-small/ data/
#   oarlock train job.yaml --out run
#
# The settings were chosen on a tenth of the training rows of ml-latest-small of 2016, never on the
# test rows. To tune further, add: --set data.eval=null --set data.eval_fraction=0.1
data:
  train: data/train.csv
  eval: data/test.csv
  label: liked
  group: user  # Adds group_auc: how well each user's own movies are ranked.
  sparse: [user, movie, {name: genres, split: "|"}]
# On so few rows, long vectors that are held back hard do better than a network.
model:
  type: fm
  embedding_dim: 64
  init_stddev: 0.08
  input_dropout: 0.5
optimizer:
  # l2 weighs most on common keys, and decay on rare ones.
  sparse: {type: adagrad, lr: 0.2, l2: 0.00008, decay: 0.0002}
schedule: {decay: cosine}
train: {epochs: 24, batch_size: 512}
