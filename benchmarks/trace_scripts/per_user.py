"""A recommender that is evaluated one user at a time, on one held-out item among a hundred."""

import heapq
import math
import time

import numpy as np
import torch
from torch import nn

USERS, ITEMS = 3000, 2000


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(USERS, 32), nn.Embedding(ITEMS, 32)
        self.out = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, users, items):
        return self.out(torch.cat([self.users(users), self.items(items)], 1)).squeeze(1)


def evaluate(held_out):
    hits, gains = [], []
    for user, item in held_out.tolist():
        items = [item, *rng.integers(ITEMS, size=99).tolist()]
        with torch.no_grad():
            scores = net(torch.full((100,), user), torch.tensor(items)).numpy()
        by_item = {}
        for at in range(len(items)):
            by_item[items[at]] = scores[at]
        top = heapq.nlargest(10, by_item, key=by_item.get)
        hits.append(int(item in top))
        gains.append(1 / math.log2(top.index(item) + 2) if item in top else 0)
    return np.mean(hits), np.mean(gains)


torch.manual_seed(0)
rng = np.random.default_rng(0)
clicks = np.c_[np.tile(np.arange(USERS), 6), rng.integers(ITEMS, size=6 * USERS)]
train, test = torch.tensor(clicks[USERS:]), clicks[:USERS]
net = Recommender()
optimiser = torch.optim.Adam(net.parameters())
loop = 0.0
for _ in range(3):
    for batch in train.split(512):
        users, others = batch[:, 0], torch.randint(ITEMS, (len(batch),))
        optimiser.zero_grad()
        nn.functional.softplus(net(users, others) - net(users, batch[:, 1])).mean().backward()
        optimiser.step()
    began = time.process_time()
    print("hit rate and gain", *evaluate(test))
    loop += time.process_time() - began
print("loop", loop)
