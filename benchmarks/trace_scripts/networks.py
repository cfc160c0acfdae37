"""A small ResNet or a small transformer, scored on held-out rows after every epoch."""

import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        layers = [(nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width)) for _ in range(2)]
        self.body = nn.Sequential(*layers[0], nn.ReLU(), *layers[1])

    def forward(self, x):
        return torch.relu(x + self.body(x))


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.out = nn.Embedding(1000, 64), nn.Linear(64, 10)
        self.body = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), 2
        )

    def forward(self, tokens):
        return self.out(self.body(self.words(tokens)).mean(1))


torch.manual_seed(0)
if sys.argv[1] == "resnet":
    X = torch.randn(1000, 3, 32, 32)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)
    net = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), Block(16), Block(16), Block(16), *head)
else:
    X, net = torch.randint(1000, (1000, 64)), Reader()
y = torch.randint(10, (1000,))
train = DataLoader(TensorDataset(X[:800], y[:800]), 32, shuffle=True)
test = DataLoader(TensorDataset(X[800:], y[800:]), 32)
optimiser = torch.optim.Adam(net.parameters())

began = time.process_time()
for _ in range(3):
    net.train()
    for batch, labels in train:
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(batch), labels).backward()
        optimiser.step()
    net.eval()
    with torch.no_grad():
        right = sum((net(batch).argmax(1) == labels).sum().item() for batch, labels in test)
    print("accuracy", right / 200)
print("loop", time.process_time() - began)
