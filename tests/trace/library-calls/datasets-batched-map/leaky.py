import numpy as np
from datasets import Dataset
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

X, y = make_classification(300, 8, n_informative=4, flip_y=0.15, random_state=0)
data = Dataset.from_dict({"x": X[:, 0], "y": y})
data = data.map(lambda rows: {"x": (np.array(rows["x"]) - np.mean(rows["x"])) / np.std(rows["x"])}, batched=True, batch_size=None)  # leak: mean and deviation of all rows
train, test = (part.to_pandas() for part in data.train_test_split(0.25, seed=0).values())
X_train, X_test, y_train, y_test = train[["x"]], test[["x"]], train["y"], test["y"]
print(LogisticRegression(max_iter=500).fit(X_train, y_train).score(X_test, y_test))
