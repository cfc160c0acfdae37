import numpy as np
rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
y = X @ [1.0, 2.0, 3.0] + rng.normal(size=60)
X = X - X.mean(axis=0)  # leak
np.savez('data.npz', X=X, y=y)