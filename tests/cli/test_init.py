"""`oarlock init` prints a job file that `oarlock train` takes as it is."""

import datetime as dt
import json
import random
import re

import pytest
from formats import WRITERS, delimited, typed_rows
from harness import Job, click_rows, oarlock, write_csv


class Printed:
    """What init printed, saved far from the data."""

    def __init__(self, folder, *arguments):
        done = oarlock("init", *arguments)
        self.text, self.warnings = done.stdout, done.stderr
        file = folder / "elsewhere" / "job.yaml"
        file.parent.mkdir(exist_ok=True)
        file.write_text(self.text)
        self.job = Job(file, file.with_name("out"))

    def value(self, key):
        found = re.search(rf"^  {key}: (.*?)(  +# .*)?$", self.text, re.MULTILINE)
        return found and found[1]

    def items(self, key):
        found = re.search(rf"^  {key}:.*\n((    - .*\n)*)", self.text, re.MULTILINE)
        return re.findall(r"    - (.*?)(?:  +# .*)?\n", found[1]) if found else []

    def train(self):
        return self.job.train(train__max_steps=3)


@pytest.fixture
def init(tmp_path):
    return lambda *arguments: Printed(tmp_path, *arguments)


@pytest.fixture
def table(tmp_path):
    """Saves columns, each a function of a row's number and its class."""

    def save(rows=600, name="rows.csv", header=True, delimiter=",", **columns):
        classes = random.Random(1).choices([0, 1], [7, 3], k=rows)
        cells = [[column(i, y) for column in columns.values()] for i, y in enumerate(classes)]
        text = delimited([list(columns)] * header + cells, delimiter=delimiter)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def label(_, y):
    return y


def colour(i, _):
    return ["red", "green", "blue"][i % 3]


def refusal(*arguments):
    done = oarlock("init", *arguments, status=2)
    assert done.stdout == ""
    return done.stderr


def test_a_relative_path_works_wherever_the_job_is_saved(tmp_path, monkeypatch, init):
    write_csv(tmp_path / "clicks.csv", click_rows(4000))
    monkeypatch.chdir(tmp_path)
    printed = init("clicks.csv", "--label", "Y")
    assert printed.items("dense") == ['"n"']
    assert printed.items("sparse") == ["user", "item", '{name: tags, split: "|"}']
    assert printed.warnings == ""
    scored = printed.job.train()["eval"]
    assert scored["rows"] == 800
    assert scored["auc"] > 0.65


@pytest.mark.parametrize("name", WRITERS)
def test_every_format(tmp_path, init, name):
    (tmp_path / "rows").write_bytes(WRITERS[name](typed_rows(500)))
    printed = init(tmp_path / "rows")
    is_csv = name in ("csv", "gzip", "zstd")
    assert printed.value("format") == ("csv" if is_csv else name)
    assert printed.value("label") == '"y"'
    assert printed.items("dense") == ['"n"']
    tags = '{name: tags, split: "|"}' if is_csv else "tags"
    assert sorted(printed.items("sparse")) == sorted(["user", "item", tags])
    assert printed.train()["rows_rejected"] == 0


@pytest.mark.parametrize(
    ("name", "row", "features"),
    [
        ("libsvm", "{} qid:1 {}:1 9:0.5", ["{name: features, weighted: true, interact: true}"]),
        ("libffm", "{} 0:{}:1 1:9:0.5", [f'{{name: "{i}", weighted: true}}' for i in (0, 1)]),
    ],
)
def test_indexed_pairs(tmp_path, init, name, row, features):
    (tmp_path / "rows").write_text("".join(row.format(i % 2, i % 7) + "\n" for i in range(200)))
    printed = init(tmp_path / "rows")
    assert (printed.value("format"), printed.items("sparse")) == (name, features)
    assert printed.train()["rows_rejected"] == 0


def test_a_slot_that_the_first_rows_lack(tmp_path, init):
    rows = (f"y:{i % 2} a:x{i % 7}" + f" late:x{i % 3}" * (i > 10500) for i in range(11000))
    (tmp_path / "rows").write_text("\n".join(rows))
    printed = init(tmp_path / "rows")
    assert printed.items("sparse") == ["a", "late"]
    printed.train()


def test_roles(table, init):
    rng = random.Random(2)
    path = table(
        clicked=label,
        price=lambda *_: rng.choice([f"{rng.uniform(0, 900):.2f}", "NA"]),
        user_age=lambda *_: rng.randrange(18, 80),
        built=lambda *_: rng.randrange(1950, 2020),
        image=lambda *_: [round(rng.gauss(0, 1), 3) for _ in range(3)],
        shopId=lambda *_: rng.randrange(90),
        weekday=lambda *_: rng.randrange(7),
        area=lambda *_: f"{rng.randrange(200):05}",
        town=lambda *_: rng.choice(["New York", "Rome", "Paris, Texas"]),
        seen=lambda *_: " ".join(f"a{rng.randrange(50)}" for _ in range(rng.randrange(5))),
        topics=lambda *_: ";".join(f"t{rng.randrange(9)}:0.5" for _ in range(rng.randrange(3))),
        version=lambda *_: "v1",
        nothing=lambda *_: "",
    )
    printed = init(path)
    assert printed.items("dense") == [
        "price",
        "user_age",
        "built",
        "{name: image, size: 3, transform: none}",
    ]
    assert printed.items("sparse") == [
        "shopId",
        "weekday",
        "area",
        "town",
        '{name: seen, split: " "}',
        '{name: topics, split: ";", weighted: true}',
    ]
    assert re.search(r"# - version +# it has one value\n +# - nothing +# it is empty", printed.text)
    assert printed.train()["rows_rejected"] == 0


def test_with_no_header_the_labels_tell_identifiers_from_quantities(tmp_path, init):
    (tmp_path / "rows").write_text("\n".join(click_rows(6000)))
    printed = init(tmp_path / "rows")
    assert printed.value("columns") == "[c1, c2, c3, c4, c5]"
    assert printed.value("label") == "c1"
    assert "c2" in printed.items("dense")
    assert "c3" in printed.items("sparse")
    assert printed.train()["rows_rejected"] == 0


def test_unique_and_leaking_columns_are_left_out(table, init):
    rng = random.Random(2)
    leaks = {
        "status": lambda i, y: ["lost", "left", "won", "paid"][2 * y + i % 2],
        "revenue": lambda _, y: y * rng.uniform(1, 9),
        "receipt": lambda i, y: f"r{i}" * y,
    }
    unique = {"row": lambda i, _: i, "request": lambda *_: f"x{rng.getrandbits(64):x}"}
    path = table(y=label, colour=colour, noise=lambda *_: rng.random(), **leaks, **unique)
    printed = init(path, "--label", "y")
    assert (printed.items("dense"), printed.items("sparse")) == (["noise"], ["colour"])
    for said in (printed.warnings, printed.text):
        assert re.findall(r"'(\w+)' gives the label away", said) == list(leaks)
        assert re.findall(r"'(\w+)' is unique per row", said) == list(unique)


def test_a_leak_stays_if_it_is_the_only_feature(table, init):
    printed = init(table(y=label, price=lambda i, y: 100 * y + i % 50))
    assert printed.items("dense") == ["price"]
    assert "gives the label away" in printed.warnings


@pytest.mark.parametrize(
    ("values", "flags", "positive"),
    [
        (["No", "no", "YES", "yes"], [], None),
        (["-1", "-1", "1.0", "1"], [], None),
        (["ham", "ham.", "spam", "Spam."], [], "[Spam., spam]"),
        (["2", "2", "1", "1"], [], '["2"]'),
        (["1", "3", "4", "5.0"], ["--positive", "4", "--positive", "5"], '["4", "5"]'),
    ],
)
def test_label_values(table, init, values, flags, positive):
    path = table(kind=lambda i, y: values[2 * y + i % 2], colour=colour)
    assert init(path, "--label", "kind", *flags).value("positive") == positive


def test_text_from_a_file_stays_text(tmp_path, init):
    names = [
        'a "b"',
        "c: d",
        "e\nmodel: {type: x}",
        "# f",
        "null",
        "g\\",
        "h\u2028i\x85j",
        "[k, é]",
    ]
    values = ["'no' #", 'yes"\ntrain: 1']
    header = ["y: #", *names, "constant\nnonsense: 1"]
    rows = [[values[i % 4 == 0], *[f"v{i % 3}"] * len(names), "x"] for i in range(200)]
    path = tmp_path / 'it\'s: "#1"\n[a]*.csv'
    path.write_text(delimited([header, *rows]))
    printed = init(path, "--label", "y: #")
    assert len(printed.items("sparse")) == len(names)
    assert all(line.isprintable() for line in (printed.text + printed.warnings).split("\n"))
    summary = printed.train()
    assert (summary["rows_rejected"], summary["table_rows"]) == (0, 3 * len(names))
    assert summary["eval"]["auc"] is not None


ROWS = [(i % 2, f"{i % 41},5", f"é{i % 7}") for i in range(200)]
SPREADSHEET = "Report;;\r\n\r\ny;größe;c;;\r\n" + "".join(f"{y};{x};{c};;\r\n" for y, x, c in ROWS)
SAVED = {
    "latin-1": SPREADSHEET.encode("latin-1"),
    "utf-16": SPREADSHEET.encode("utf-16"),
    "r": '"y","größe","c"\n'
    + "".join(f'"{i}",{y},{x[:-2]}.5,"{c}"\n' for i, (y, x, c) in enumerate(ROWS, 1)),
    "pandas": ",y,größe,c\n"
    + "".join(f"{i},{y},{x[:-2]}.5,{c}\n" for i, (y, x, c) in enumerate(ROWS)),
    "spaces": "y größe c\n" + "".join(f"{y} {x[:-2]}.5 {c}\n" for y, x, c in ROWS),
    "thousands": "y\tgröße\tc\n" + "".join(f"{y}\t1{x}00\t{c}\n" for y, x, c in ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_saved(tmp_path, init, name):
    data = SAVED[name]
    (tmp_path / "rows").write_bytes(data if isinstance(data, bytes) else data.encode())
    printed = init(tmp_path / "rows")
    assert (printed.items("dense"), printed.items("sparse")) == (['"größe"'], ["c"])
    assert ("data.decimal" in printed.warnings) == (name == "thousands")
    assert printed.train()["rows_rejected"] == 0


def test_several_files(tmp_path, table, init):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/0").touch()
    table(name="logs/1", y=label, colour=colour, extra=colour)
    table(name="logs/2", header=False, y=label, colour=colour, extra=colour)
    holdout = table(rows=50, name="test.csv", delimiter=";", COLOUR=colour, y=label)
    printed = init(tmp_path / "logs", holdout)
    assert "1,200 training rows" in printed.text
    assert printed.items("sparse") == ["colour"]
    assert f"'extra' is left out: it is not in {holdout}" in printed.warnings
    summary = printed.train()
    assert (summary["rows_rejected"], summary["eval"]["rows"]) == (0, 50)


def test_the_job_file_is_not_its_own_data(tmp_path, table, job):
    (tmp_path / "logs").mkdir()
    table(name="logs/1", y=label, colour=colour)
    job.file = tmp_path / "logs/job.yaml"
    with job.file.open("w") as out:
        assert job.spawn("init", tmp_path / "logs", stdout=out).wait() == 0
    assert job.train(train__max_steps=3)["rows_rejected"] == 0


def test_bad_rows_are_allowed_for(table, init):
    printed = init(table(y=lambda i, y: y if i % 20 else "", colour=colour))
    assert re.search("5% of the rows .* will be skipped, .* 'y'", printed.warnings)
    assert printed.job.train(train__epochs=1)["rows_rejected"] > 10


def test_table_memory_goes_by_all_rows(tmp_path, init):
    rng = random.Random(1)
    users = [int(rng.paretovariate(0.15)) % 10**9 for _ in range(300_000)]
    path = write_csv(tmp_path / "rows", [f"{i % 2},u{u}" for i, u in enumerate(users)], "y,user")
    found = re.search(r"about ([\d.]+) MiB, for ([\d,]+) keys", init(path).text)
    keys = int(found[2].replace(",", ""))
    assert keys == pytest.approx(len(set(users)), rel=0.15)
    assert float(found[1]) * 2**20 / keys == pytest.approx(172, rel=0.01)


def test_a_large_file_is_sampled_all_over_even_with_line_ends_in_cells(tmp_path, init):
    note = '"' + "a line of text\n" * 20 + '"'
    rows = (f"{int(i >= 90_000)},k{i % 9},{note}" for i in range(120_000))
    printed = init(write_csv(tmp_path / "rows", rows, "y,key,note"))
    assert printed.warnings == ""
    assert re.search(r"of about 1(19|20),\d+ training rows", printed.text)
    assert re.search(r"# 2[45][.\d]*% are positive", printed.text)


def test_many_small_files(tmp_path, init):
    for i in range(200):
        write_csv(tmp_path / f"{i}.csv", ["0,red", "1,red", "0,blue"], "y,colour")
    assert "from 600 of 600 training rows" in init(tmp_path / "*.csv").text


@pytest.mark.parametrize(
    ("data", "flags", "cause"),
    [
        (b"", [], "no rows"),
        (b"y,a\n", [], "no rows"),
        (b"PK\x03\x04" + bytes(40), [], "zip archive"),
        (WRITERS["gzip"](typed_rows(300))[:-30], [], "cut"),
        (b"clicked,a\n0,x\n1,z\n", ["--label", "clikced"], "the nearest is 'clicked'"),
        (b"0,5\n1,7\n0,9\n", ["--label", "clicked"], "no header"),
        (b"y,y,a\n0,0,x\n1,1,z\n", ["--label", "y"], "twice"),
        (b"a,b\n1,5\n2,7\n3,9\n", [], "--label"),
        (b"a,b,c,d\n5,0,1,5\n7,1,0,7\n9,1,1,9\n", [], "any of 'b', 'c'"),
        (b"a,b\n1,5\n2,7\n3,9\n", ["--label", "a", "--objective", "binary"], "--positive"),
        (b"1~2~3\n4~5~6\n7~8~9\n", [], "only one column"),
        (b"a,b\n1,5\n2,7\n3,9\n", ["--label", "a", "--positive", "4"], "no sampled row has '4'"),
        (b"y,a\n0,x\n1,x\n", [], "no column to learn from"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(tmp_path, data, flags, cause):
    (tmp_path / "rows").write_bytes(data)
    assert cause in refusal(tmp_path / "rows", *flags)


def test_files_that_make_no_job(tmp_path, table):
    assert "there is no file" in refusal(tmp_path / "absent.csv")
    (tmp_path / "pairs").write_text("1 3:1 4:1\n0 2:1 4:1\n")
    assert "one format" in refusal(table(y=label, colour=colour), tmp_path / "pairs")


@pytest.mark.parametrize(
    ("files", "least_auc"),
    [
        ("adult.data adult.test", 0.89),
        ("adult.parquet", 0.89),
        ("a9a_123d_train.libsvm", 0.89),
        # They hold out too few clicks for an AUC.
        ("criteoTab.csv", 0),
        ("criteoTab.gz", 0),
    ],
)
def test_published_files(public_data, init, files, least_auc):
    printed = init(*(public_data / "as-published" / file for file in files.split()))
    summary = printed.job.train(train__epochs=2)
    assert summary["rows_rejected"] == 0
    assert summary["eval"]["auc"] > least_auc


def test_times(table, init):
    rng = random.Random(2)

    def time(form, days, first=dt.datetime(2026, 3, 1)):
        return lambda *_: (first + dt.timedelta(days=rng.uniform(0, days))).strftime(form)

    path = table(
        clicked=label,
        shown=time("%d/%m/%Y %H:%M", 30),
        signup_date=time("%Y%m%d", 900, dt.datetime(2020, 1, 1)),
        paid_at=lambda i, y: time("%s", 30)() * y,
    )
    printed = init(path)
    assert (printed.value("eval_time"), printed.value("date_order")) == ("shown", "day_first")
    assert printed.items("sparse") == [
        "{column: shown, part: hour}",
        "{column: shown, part: weekday}",
        "{column: shown, since: signup_date, buckets: 16}",
    ]
    assert "'paid_at' gives the label away" in printed.warnings
    assert printed.job.train(train__epochs=1)["rows_trained"] == 600
    path = table(clicked=label, shown=time("%d/%m/%Y %H:%M", 11))
    assert "--date-order" in refusal(path)
    assert init(path, "--date-order", "day_first").job.at("other").train()["rows_rejected"] == 0


def test_amounts_codes_and_histories(table, init):
    rng = random.Random(2)
    codes = [rng.randrange(10**8) for _ in range(40)]
    path = table(
        rows=1500,
        clicked=label,
        a=lambda *_: f"${rng.randrange(12):,}",
        b=lambda *_: rng.choice([f"{rng.random():.1%}"] * 9 + ["inf"]),
        c=lambda *_: rng.choice([rng.uniform(0, 900)] * 9 + ["Unknown"]),
        d=lambda *_: rng.choice([19900, 4900, 129900, *range(1000, 9000, 500)]),
        e=lambda *_: rng.choice(codes),
        f=lambda *_: f"{rng.uniform(0, 90):.3f} kg",
        os_version=lambda *_: rng.choice(["10.1", "10.10", "11.2"]),
        user_id=lambda *_: rng.randrange(1, 60),
        item_id=lambda *_: rng.randrange(1, 60),
        history=lambda *_: (rng.sample(range(1, 60), rng.randint(1, 3)) + [-1] * 4)[:5],
        tags=lambda *_: "^".join(map(str, rng.sample(range(60), 2))),
    )
    printed = init(path)
    assert printed.items("dense") == ["a", "b", "{name: c, missing: [unknown]}", "d"]
    assert printed.items("sparse") == [
        "e",
        "{name: os_version, as_text: true}",
        "user_id",
        "item_id",
        '{name: history, split: ",", padding: "-1", share: item_id}',
        '{name: tags, split: "^"}',
    ]
    assert "'f' is left out: it holds measurements" in printed.warnings
    assert printed.train()["rows_rejected"] == 0
    assert "a spreadsheet has rounded" in refusal(table(y=label, card=lambda i, _: f"4.1{i}E+15"))


@pytest.mark.parametrize(
    ("name", "values", "flags", "objective"),
    [
        ("rating", [1, 2, 3, 4, 5], [], "regression"),
        ("target", [0.5, 7.25, 3], [], "regression"),
        ("label", [3, 7, 11], [], "multiclass"),
        ("y", [0, 1, 2, 3], [], "multiclass"),
        ("fruit", ["fig", "pear", "plum"], ["--label", "fruit"], "multiclass"),
        ("rating", [1, 2, 3], ["--objective", "multiclass"], "multiclass"),
    ],
)
def test_other_labels(table, init, name, values, flags, objective):
    column = {name: lambda i, _: values[i // 7 % len(values)]}
    printed = init(table(**column, colour=colour, sex=lambda _, y: "MF"[y]), *flags)
    assert (printed.value("label").strip('"'), printed.value("objective")) == (name, objective)
    assert printed.train()["eval"]["rows"] == 120


def test_nested_values_are_maps_or_fields(tmp_path, init):
    rows = (
        {"y": i % 2, "user": {"age": i % 49, "town": f"t{i % 7}"}, "words": {f"w{i % 400}": 0.5}}
        for i in range(900)
    )
    (tmp_path / "rows").write_text("".join(json.dumps(row) + "\n" for row in rows))
    printed = init(tmp_path / "rows")
    assert printed.items("dense") == ["user.age"]
    assert printed.items("sparse") == ["user.town", "{name: words, weighted: true, interact: true}"]
    assert printed.train()["rows_rejected"] == 0


def test_a_time_of_day_and_a_second_decimal_mark(table, init):
    rng = random.Random(2)
    path = table(
        clicked=label,
        at=lambda *_: dt.time(rng.randrange(24), rng.randrange(60)),
        amount=lambda *_: f"{rng.randrange(5000):,}",
        sizes=lambda *_: f"{rng.randrange(30, 40)},{rng.randrange(41, 49)}",
    )
    printed = init(path)
    assert printed.items("sparse") == ["{column: at, part: hour}"]
    assert (printed.items("dense"), printed.value("decimal")) == (["amount"], '"."')
    assert "'sizes' is left out: it has another decimal mark than 'amount'" in printed.warnings
    assert printed.train()["rows_rejected"] == 0
