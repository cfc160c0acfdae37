"""Predict who responds to a drug from 5,000 genes. The data is pure noise, so nothing can."""

import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

rng = np.random.default_rng(0)
X, y = rng.normal(size=(300, 5000)), rng.integers(2, size=300)
X = SelectKBest(k=200).fit_transform(X, y)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)

model = LogisticRegression().fit(X_train, y_train)
print(f"accuracy: {model.score(X_test, y_test):.3f}")
