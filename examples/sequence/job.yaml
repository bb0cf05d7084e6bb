# A behaviour sequence: will a user like this movie, given those that they liked before?
# The ratings are GroupLens's, from https://grouplens.org/datasets/movielens/, for non-commercial
# use. Each user's latest fifth is the test set, and a history holds only earlier ratings.
#
#   python ../movielens/prepare_ratings.py ml-latest-small/ data/ --history
#   oarlock train job.yaml --out run
data:
  train: data/train.csv
  eval: data/test.csv
  label: liked
  group: user  # Adds group_auc: how well each user's own movies are ranked.
  sparse:
    - user
    - movie
    - {name: genres, split: "|"}
    # It reads the rows of `movie`, so din weights each of its movies by attention to that one.
    - {name: history, split: "|", share: movie, max_length: 20}
model: {type: din, embedding_dim: 16, hidden: [64, 32]}
schedule: {decay: cosine}
train: {epochs: 3, batch_size: 512}
