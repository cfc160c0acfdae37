"""The honest twin."""
import pathlib
import sys
import tempfile
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import train_test_split

# Stands in for any installed library that caulk has no description of.
site = pathlib.Path(tempfile.mkdtemp()) / "site-packages"
site.mkdir()
(site / "toolbox.py").write_text('def centre(table):\n    table -= table.mean(axis=0)\n')
sys.path.append(str(site))

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
mean = X_train.mean(axis=0)
X_train, X_test = X_train - mean, X_test - mean
print("accuracy", RidgeClassifier().fit(X_train, y_train).score(X_test, y_test))
