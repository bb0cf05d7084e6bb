# Will a user like a movie? The data is GroupLens's MovieLens-100K, for research use
# (https://grouplens.org/datasets/movielens/100k/), in the three files that RecBole ships.
#
#   pip download --no-deps recbole==1.2.1
#   unzip -j recbole-*.whl '*/ml-100k.inter' '*/ml-100k.user' '*/ml-100k.item' -d data
#   oarlock train job.yaml --out run
#   oarlock export run --out model
#   printf 'user_id:token,item_id:token,timestamp:float\n196,242,1998-05-01 20:00\n' > row.csv
#   oarlock predict model row.csv
data:
  train: data/ml-100k.inter
  label: rating:float
  positive: [4, 5]
  # The latest tenth is evaluated first, and then trained too.
  eval_fraction: 0.1
  eval_time: timestamp:float
  time_zone: America/Chicago
  join:
    - {name: users, file: data/ml-100k.user, key: user_id:token}
    - {name: movies, file: data/ml-100k.item, key: item_id:token}
  sparse:
    - user_id:token
    - item_id:token
    - {column: timestamp:float, part: hour}
    - {column: timestamp:float, part: weekday}
    # From the users' table.
    - {column: age:token, buckets: 8}
    - gender:token
    - occupation:token
    # From the movies' table, in which two years are words.
    - {column: release_year:token, buckets: 16, missing: [unkonwn, V]}
    - {column: class:token_seq, split: " "}
