import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

rows, epochs, batch = map(int, sys.argv[1:4])
collects = "collect" in sys.argv
torch.manual_seed(0)
X = torch.randn(rows, 20)
y = (X[:, 0] + X[:, 1] * X[:, 2] > 0).long()
train, test = random_split(TensorDataset(X, y), [0.8, 0.2])
train_loader, test_loader = DataLoader(train, batch, shuffle=True), DataLoader(test, 4 * batch)
net = nn.Sequential(nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 2))
optimiser, criterion = torch.optim.Adam(net.parameters()), nn.CrossEntropyLoss()

began = time.process_time()
for epoch in range(epochs):
    total, outputs = 0.0, []
    for xb, yb in train_loader:
        optimiser.zero_grad()
        output = net(xb)
        loss = criterion(output, yb)
        loss.backward()
        optimiser.step()
        total += loss.item() * len(yb)
        if collects:
            outputs.append(output.detach())
    correct = 0
    with torch.no_grad():
        for xb, yb in test_loader:
            correct += (net(xb).argmax(1) == yb).sum().item()
    print(epoch, total / len(train), correct / len(test))
print("loop", time.process_time() - began)
