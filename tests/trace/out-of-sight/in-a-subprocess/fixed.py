"""The honest twin."""
import subprocess
import sys
import tempfile

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import train_test_split

if len(sys.argv) > 1:
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X = X**0.5
    X.assign(label=y).to_csv(sys.argv[1], index=False)
else:
    path = tempfile.mkdtemp() + "/prepared.csv"
    subprocess.run([sys.executable, __file__, path], check=True)
    train, test = train_test_split(pd.read_csv(path), random_state=0)
    model = RidgeClassifier().fit(train.drop(columns="label"), train.label)
    print("accuracy", model.score(test.drop(columns="label"), test.label))
