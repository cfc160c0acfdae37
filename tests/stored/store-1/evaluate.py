import numpy as np
d = np.load('data.npz')
X, y = d['X'], d['y']
w = np.load('w.npy')
print(np.mean((X[40:] @ w - y[40:]) ** 2))