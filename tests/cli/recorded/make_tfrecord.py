"""Records a small TFRecord file with TensorFlow itself. Run it in a Python that has TensorFlow."""

from pathlib import Path

RECORDED = Path(__file__).with_name("tensorflow.tfrecord")
ROWS = [
    {
        "y": i % 3 % 2,
        "n": None if i % 7 == 3 else (i - 5) / 10,
        "user": [i % 9, -i, 2**62 + i][i % 3],
        "item": f"café {i % 4}",
        "tags": list("abcd"[: i % 5]),
    }
    for i in range(40)
]


def main():
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(RECORDED)) as writer:
        for row in ROWS:
            example = tf.train.Example()
            features = example.features.feature
            features["y"].int64_list.value.append(row["y"])
            features["n"].float_list.value.extend([] if row["n"] is None else [row["n"]])
            features["user"].int64_list.value.append(row["user"])
            features["item"].bytes_list.value.append(row["item"].encode())
            features["tags"].bytes_list.value.extend(tag.encode() for tag in row["tags"])
            writer.write(example.SerializeToString(deterministic=True))


if __name__ == "__main__":
    main()
