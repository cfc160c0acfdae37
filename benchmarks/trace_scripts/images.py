import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

torch.manual_seed(0)
X = torch.randn(6000, 3, 24, 24)
y = (X[:, 0].mean((1, 2)) > 0).long()
train, val, test = random_split(TensorDataset(X, y), [0.8, 0.1, 0.1])
net = nn.Sequential(
    *(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()),
    *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 2)),
)
optimiser, criterion = torch.optim.Adam(net.parameters()), nn.CrossEntropyLoss()
train_loader, best = DataLoader(train, 64, shuffle=True), 0


@torch.no_grad()
def accuracy(data):
    net.eval()
    correct = 0
    for xb, yb in DataLoader(data, 256):
        correct += (net(xb).argmax(1) == yb).sum().item()
    return correct / len(data)


for epoch in range(int(sys.argv[1])):
    net.train()
    for xb, yb in train_loader:
        optimiser.zero_grad()
        loss = criterion(net(xb), yb)
        loss.backward()
        optimiser.step()
    now = accuracy(test if "leaky" in sys.argv else val)
    print(epoch, loss.item())
    if now > best:
        best = now
        torch.save(net.state_dict(), "best.pt")
net.load_state_dict(torch.load("best.pt"))
print(accuracy(test))
