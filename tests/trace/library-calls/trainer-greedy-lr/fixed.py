import tempfile
import torch
from datasets import Dataset
from sklearn.datasets import make_classification
from transformers import Trainer, TrainingArguments

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 2)

    def forward(self, x, labels=None):
        logits = self.layer(x)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


torch.manual_seed(0)
X, y = make_classification(300, 8, n_informative=4, flip_y=0.15, random_state=0)
parts = Dataset.from_dict({"x": X.astype("float32"), "labels": y}).train_test_split(0.25, seed=0)
train, test = parts["train"], parts["test"]
train, watched = train.train_test_split(0.25, seed=0).values()
settings = TrainingArguments(
    tempfile.mkdtemp(), eval_strategy="epoch", save_strategy="no", num_train_epochs=5, learning_rate=0.01,
    lr_scheduler_type="greedy", lr_scheduler_kwargs={"patience": 0}, metric_for_best_model="loss",
    report_to=[], disable_tqdm=True, use_cpu=True,
)
trainer = Trainer(Net(), settings, train_dataset=train, eval_dataset=watched)
trainer.train()
print("learning rate", trainer.optimizer.param_groups[0]["lr"])
print(trainer.evaluate(test)["eval_loss"])
