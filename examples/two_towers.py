"""Trains two towers on MovieLens: python two_towers.py DATA_FOLDER OUT_FOLDER"""

import sys

import oarlock as ol

data, out = sys.argv[1:]
model = ol.Model()
user = ol.embedding(model.sparse_input("user"), 16)
movie = ol.embedding(model.sparse_input("movie"), 16)
genres = ol.embedding(model.sparse_input("genres", split="|"), 16)

user_tower = ol.dense(ol.dense(user, 64, "relu"), 16, name="user_tower")
movie_tower = ol.dense(ol.dense([movie, genres], 64, "relu"), 16, name="movie_tower")
model.output_logit(ol.dot(user_tower, movie_tower))

summary = ol.train(
    model,
    out=out,
    data={"train": f"{data}/train.csv", "eval": f"{data}/test.csv", "label": "liked"},
    train={"epochs": 3, "batch_size": 512},
    trainers=2,
    pservers=2,
)
print(f"AUC {summary['eval']['auc']:.4f}")
