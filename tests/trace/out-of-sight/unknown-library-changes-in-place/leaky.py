"""An unknown library centres all rows in place."""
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
import toolbox

X, y = load_breast_cancer(return_X_y=True)
toolbox.centre(X)  # leak: all rows
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
print("accuracy", RidgeClassifier().fit(X_train, y_train).score(X_test, y_test))
