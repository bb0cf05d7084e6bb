"""`oarlock embeddings` gives the stored rows, under their ids."""

import random

import numpy as np
import oarlock as ol
import pandas as pd
import pytest
from harness import Job, oarlock
from recipes import EVERYTHING, make_job, shop_rows
from results import floats, key_of, read_tsv, weights_of

ROWS = shop_rows(400)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """With two labels, so each row ends in two first-order weights."""
    job = make_job(tmp_path_factory.mktemp("shop") / "job", ROWS, EVERYTHING)
    job.run(checkpoint__every_steps=3)
    oarlock("export", job.out, "--out", job.out.with_name("export"))
    return job.out


def embeddings(model, feature, *arguments, ids=None, status=0):
    if ids is not None:
        path = model.with_name("ids.txt")
        path.write_bytes("".join(f"{each}\r\n" for each in ids).encode("utf-8-sig"))
        arguments = (*arguments, "--ids", path)
    return oarlock("embeddings", model, "--feature", feature, *arguments, status=status)


def assert_holds(table, ids, vectors):
    table = read_tsv(table, ["id"]) if isinstance(table, str) else table
    assert list(table) == ["id", *(f"v{i}" for i in range(len(vectors[0])))]
    assert table.id.tolist() == ids
    assert np.any(vectors) and np.array_equal(floats(table.iloc[:, 1:]), vectors)


@pytest.mark.parametrize("source", ["out", "export"])
def test_given_ids_keep_their_order(shop, source):
    model, weights = shop.with_name(source), weights_of(shop)
    ids = ["i7", "never", " i3 ", "", "i7", 'a\t"b"', "i22"]
    expected = [
        weights.get(("embedding.item", key_of("item", each.strip())), np.zeros(8))[:6]
        for each in ids
    ]
    for feature in ("item", "History"):
        done = embeddings(model, feature, ids=ids)
        assert_holds(done.stdout, ids, expected)
        assert done.stderr == "wrote zeros for 2 unseen ids among 7\n"

    ids = ["e\u0301", "é"]
    accent = weights["embedding", key_of("tags", "é")][:4]
    assert_holds(embeddings(model, "tags", ids=ids).stdout, ids, [accent, accent])
    ids = ["3.0", str(2**64 - 1)]
    expected = [weights["embedding.code", key][:4] for key in (3, 2**64 - 1)]
    assert_holds(embeddings(model, "code", ids=ids).stdout, ids, expected)
    assert embeddings(model, "words", ids=[]).stdout == "id\tv0\tv1\tv2\tv3\n"


def test_raw_keys_and_buckets_are_their_own_ids(shop, tmp_path):
    weights, keys = weights_of(shop), [1, 2, 3, 2**63, 2**64 - 1]
    expected = [weights["embedding.code", key][:4] for key in [key_of("code", ""), *keys]]
    assert_holds(embeddings(shop, "code").stdout, ["", *map(str, keys)], expected)

    ids = ["", "0", "1", "2", "3", "4"]
    done = embeddings(shop, "age", "--out", tmp_path / "age.parquet")
    assert (done.stdout, done.stderr) == ("", "")
    table = pd.read_parquet(tmp_path / "age.parquet")
    assert set(table.dtypes[1:]) == {np.dtype("float32")}
    assert_holds(table, ids, [weights["embedding", key_of("age", each)][:4] for each in ids])


def ratings(count=600):
    rng = random.Random(1)
    movies = [
        "Heat (1995)",
        "Amélie (2001)",
        '"Great Performances" Cats',
        "Ring, The",
        "260",
        "007",
    ]
    return [
        {"clicked": rng.randrange(2), "user": rng.randrange(12), "seat": rng.randrange(10, 15)}
        | {"movie": rng.choice([*movies, "260.0", ""]), "seen": f"{rng.choice(movies)}|Up (2009)"}
        for _ in range(count)
    ]


def test_kept_ids_load_into_pandas(tmp_path):
    sparse = ["user", {"name": "movie", "keep_ids": True}]
    sparse.append({"name": "seen", "split": "|", "share": "movie"})
    job = make_job(tmp_path / "job", ratings(), {"sparse": sparse})
    job.run(trainers=2, pservers=2)
    weights = weights_of(job.out)
    ids = sorted({row["movie"] for row in ratings()} - {"260.0"} | {"Up (2009)"})
    expected = [weights["embedding", key_of("movie", each)][:4] for each in ids]
    for feature in ("movie", "seen"):
        done = embeddings(job.out, feature)
        assert done.stderr == ""
        assert_holds(done.stdout, ids, expected)
    embeddings(job.out, "movie", "--out", tmp_path / "movies.parquet")
    assert_holds(pd.read_parquet(tmp_path / "movies.parquet"), ids, expected)


def test_movielens_movies_come_out_under_their_own_ids(public_data, tmp_path):
    job = Job(public_data / "movielens/job.yaml", tmp_path / "out")
    job.run(trainers=2, pservers=2, data__sparse="[user, {name: movie, keep_ids: true}]")
    ids = sorted(set(pd.read_csv(public_data / "movielens/train.csv", dtype=str).movie))
    weights = weights_of(job.out)
    expected = [weights["embedding", key_of("movie", each)][:-1] for each in ids]
    embeddings(job.out, "movie", "--out", tmp_path / "movies.tsv")
    assert_holds(read_tsv(tmp_path / "movies.tsv", ["id"]), ids, expected)


def test_rows_with_no_id_are_counted(tmp_path):
    sparse = [{"name": "seat", "boundaries": [12]}, {"name": "user", "share": "seat"}]
    job = make_job(tmp_path / "job", ratings(), {"sparse": sparse})
    job.run()
    done = embeddings(job.out, "seat")
    assert read_tsv(done.stdout).id.tolist() == [0, 1]
    assert done.stderr == "left out 10 rows with no stored id\n"


@pytest.mark.parametrize(("kind", "dim"), [("lr", 1), ("fm", 4), ("dnn", 4)])
def test_raw_features_of_one_table(tmp_path, kind, dim):
    sparse = [{"name": "user", "raw": True}, {"name": "seat", "raw": True}, "movie"]
    job = make_job(tmp_path / "job", ratings(), {"sparse": sparse})
    job.run(model=f"{{type: {kind}, embedding_dim: 4}}")
    weights, ids = weights_of(job.out), [str(key) for key in range(15)]
    expected = [weights["embedding", key][:dim] for key in range(15)]
    done = embeddings(job.out, "user")
    assert_holds(done.stdout, ids, expected)
    assert "include those of 'seat'" in done.stderr
    oarlock("export", job.out, "--out", tmp_path / "export")
    assert embeddings(tmp_path / "export", "user", ids=ids).stdout == done.stdout


def test_a_row_of_zeros_is_not_unseen(tmp_path):
    job = make_job(tmp_path / "job", ratings(), {"sparse": ["user"]}, model={"type": "lr"})
    job.run(optimizer__sparse="{type: ftrl, l1: 1000}")
    oarlock("export", job.out, "--out", tmp_path / "export")
    for model in (job.out, tmp_path / "export"):
        done = embeddings(model, "user", ids=[*range(12), 99])
        assert not read_tsv(done.stdout).v0.any() and "for 1 unseen id among" in done.stderr


def test_an_own_program_gives_whole_rows(tmp_path):
    model = ol.Model()
    user = model.sparse_input("user")
    wide, deep = (ol.embedding(user, model.table(*table)) for table in [("wide", 1), ("deep", 5)])
    model.output_logit(wide + ol.dense(deep, 1))
    model.save(tmp_path / "program")
    data = {"sparse": ["user", "movie"]}
    job = make_job(tmp_path / "job", ratings(), data, model={"program": "../program"})
    job.run()
    expected = [weights_of(job.out)["deep", key_of("user", "3")]]
    assert_holds(embeddings(job.out, "user", "--table", "deep", ids=[3]).stdout, ["3"], expected)
    assert "'deep' and 'wide'; choose one" in embeddings(job.out, "user", status=2).stderr
    assert "in no table" in embeddings(job.out, "movie", status=2).stderr


def test_mistakes(shop, tmp_path):
    def error(*arguments, **options):
        return embeddings(*arguments, "--out", tmp_path / "out.tsv", status=2, **options).stderr

    assert "the nearest is 'item'" in error(shop, "itme")
    assert "'views' is dense" in error(shop, "views")
    assert "--ids, or train with `keep_ids: true` on 'item'" in error(shop, "history")
    assert "is a cross" in error(shop, "mix") and "is a cross" in error(shop, "mix", ids=["a"])
    assert "an export, which holds no ids" in error(shop.with_name("export"), "code")
    assert "ids.txt:2: column code: the raw key 'x'" in error(shop, "code", ids=[1, "x"])
    assert "missing.txt" in error(shop, "item", "--ids", tmp_path / "missing.txt")
    assert "holds no checkpoint" in error(tmp_path, "item")
    assert not (tmp_path / "out.tsv").exists()
