"""examples/pipeline scores as scikit-learn does, and other models can be looked into."""

import subprocess
import sys

import joblib
import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foreign_driver import foreign as foreign
from places import ROOT
from same import assert_same

EXAMPLE = ROOT / "examples" / "pipeline"
FRAME, TARGET = load_wine(return_X_y=True, as_frame=True)


def assert_scores(go_program, folder, rows):
    command = [go_program("examples/pipeline"), folder / "model.joblib", folder / "rows.npy"]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    labels, chances = zip(*(line.split("\t") for line in lines), strict=True)
    model = joblib.load(folder / "model.joblib")
    assert list(labels) == [str(label) for label in model.predict(rows)]
    np.testing.assert_allclose(np.array(chances, float), model.predict_proba(rows).max(axis=1), atol=1e-4)


@pytest.mark.slow
def test_the_example(go_program, tmp_path):
    subprocess.run([sys.executable, EXAMPLE / "train.py", tmp_path], check=True)
    assert_scores(go_program, tmp_path, np.load(tmp_path / "rows.npy"))


@pytest.mark.parametrize(
    ("rows", "labels", "steps"),
    [
        (FRAME, TARGET.map("class {}".format), [StandardScaler()]),
        (FRAME.to_numpy("f4"), TARGET.to_numpy() % 2, [StandardScaler(with_mean=False), PCA(5, whiten=True)]),
    ],
    ids=["frame", "float32"],
)
def test_other_pipelines(go_program, tmp_path, rows, labels, steps):
    joblib.dump(make_pipeline(*steps, LogisticRegression()).fit(rows, labels), tmp_path / "model.joblib", compress=3)
    np.save(tmp_path / "rows.npy", np.asarray(rows))
    assert_scores(go_program, tmp_path, rows)


def test_classes_are_inert_and_their_arrays_right(foreign, tmp_path):
    model = make_pipeline(StandardScaler(), RandomForestClassifier(2, random_state=0)).fit(FRAME, TARGET)
    path = tmp_path / "model.joblib"
    joblib.dump(model, path)
    assert foreign.load(path).name == "pickle:sklearn.pipeline.Pipeline"
    assert_same(foreign.load(path, "steps", 0, 1, "feature_names_in_"), model[0].feature_names_in_)
    nodes = ("steps", 1, 1, "estimators_", 1, "tree_", "nodes")
    assert np.array_equal(foreign.load(path, *nodes), model[1][1].tree_.__getstate__()["nodes"])
    assert foreign.is_mapped(path, *nodes)
    assert "sklearn.tree._tree.Tree" in foreign.ask(path).globals
