"""Fits a scikit-learn pipeline and saves it, with rows to score.

python train.py FOLDER
go run . FOLDER/model.joblib FOLDER/rows.npy
"""

import sys
from pathlib import Path

import joblib
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

folder = Path(sys.argv[1])
rows, digits = load_digits(return_X_y=True)
model = make_pipeline(StandardScaler(), PCA(20), LogisticRegression(max_iter=1000))
joblib.dump(model.fit(rows, digits), folder / "model.joblib")
np.save(folder / "rows.npy", rows)
