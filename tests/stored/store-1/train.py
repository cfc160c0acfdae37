import numpy as np
d = np.load('data.npz')
X, y = d['X'], d['y']
w = np.linalg.lstsq(X[:40], y[:40], rcond=None)[0]
np.save('w.npy', w)