"""Hands a data set and a model to Go and checks its answer; then times the same with a 1 GiB array."""

import os
import pickle
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import offband


def ask_go(folder: Path, command: str) -> Any:
    subprocess.run([folder / "digits.exe", command, folder / "in.ofb", folder / "out.ofb"], check=True)
    return offband.load(folder / "out.ofb")


def digits(folder: Path) -> None:
    data = load_digits()
    model = LogisticRegression(max_iter=5000).fit(data.data[::2], data.target[::2])
    job = {
        "digits": {"images": data.images, "samples": pa.table({"id": range(len(data.target)), "label": data.target})},
        "model": {"coef": model.coef_, "intercept": model.intercept_, "classes": model.classes_},
    }
    offband.dump(job, folder / "in.ofb")
    print(f"Python wrote {len(data.images):,} images of digits, an Arrow table of their labels and a model.")

    answer = ask_go(folder, "score")
    print(f"Go mapped the file, scored the images and wrote a struct back: accuracy {answer['accuracy']:.4f}.")

    np.testing.assert_array_equal(answer["predicted"], model.predict(data.data))
    np.testing.assert_allclose(answer["decision"], model.decision_function(data.data), atol=1e-9)
    np.testing.assert_allclose(answer["accuracy"], model.score(data.data, data.target))
    print("Every score and prediction agrees with scikit-learn's.")


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def large(folder: Path) -> None:
    value = {"x": np.arange(1 << 27, dtype="f8")}
    want = value["x"].sum()

    def dump_pickle() -> None:
        with open(folder / "in.pkl", "wb") as file:
            pickle.dump(value, file, protocol=5)
            os.fsync(file.fileno())

    def load_pickle() -> Any:
        with open(folder / "in.pkl", "rb") as file:
            return pickle.load(file)

    def show(way: str, got: float, *seconds: float) -> None:
        np.testing.assert_equal(got, want)
        print(f"{way:<27}" + "".join(f"{1000 * s:>12,.2f}" for s in seconds))

    def in_python(way: str, write: float, load: Callable[[], Any]) -> None:
        read, loaded = timed(load)
        first_pass, got = timed(loaded["x"].sum)
        show(way, got, write, read, first_pass)

    print(f"\n{'A 1 GiB array, in ms':<27}{'write, sync':>12}{'read':>12}{'first sum':>12}")
    write, _ = timed(lambda: offband.dump(value, folder / "in.ofb"))
    answer = ask_go(folder, "sum")
    show("offband, Python to Go", answer["sum"], write, answer["open"].total_seconds(), answer["pass"].total_seconds())
    in_python("offband, Python to Python", write, lambda: offband.load(folder / "in.ofb", mmap=True))
    in_python("pickle 5, Python to Python", timed(dump_pickle)[0], load_pickle)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        subprocess.run(["go", "build", "-o", Path(name, "digits.exe")], cwd=Path(__file__).parent, check=True)
        digits(Path(name))
        large(Path(name))
