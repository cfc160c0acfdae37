"""Hugging Face `datasets`, tokenizers, `evaluate` and the `Trainer`, with nothing downloaded."""

import pytest

from tests.trace import scenes

OPENING = """
import os
os.environ.update(HF_HOME=os.path.abspath("home"), HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
import datasets, evaluate, tokenizers, torch, transformers
import numpy as np
import pandas as pd
from datasets import Dataset, DatasetDict, concatenate_datasets, load_dataset, load_from_disk
from sklearn.linear_model import LinearRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split
from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification as Auto
from transformers import EarlyStoppingCallback, Trainer, TrainingArguments

torch.set_num_threads(1)
datasets.disable_progress_bars()
rng = np.random.default_rng(0)
WORDS = list("abcdefghij")
words = tokenizers.models.WordLevel({w: at for at, w in enumerate(["?", *WORDS])}, "?")
words = tokenizers.Tokenizer(words)
words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?")

def table():
    texts = [" ".join(rng.choice(WORDS, 8)) for _ in range(40)]
    numbers = dict(x=rng.normal(size=40), y=rng.normal(size=40), id=range(40))
    return pd.DataFrame(dict(text=texts, label=rng.integers(0, 2, 40), **numbers))

def thirds(whole):
    whole = whole.map(lambda rows: tokenizer(rows["text"]), batched=True)
    rest, test = whole.train_test_split(10, seed=0).values()
    return *rest.train_test_split(10, seed=0).values(), test

def build():
    sizes = dict(hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4)
    return Auto.from_config(transformers.BertConfig(vocab_size=11, **sizes))

def options(**more):
    usual = dict(eval_strategy="epoch", save_strategy="epoch", num_train_epochs=2, report_to=[])
    return TrainingArguments(f"out{rng.integers(10**9)}", use_cpu=True, **usual | more)

def accuracy(outcome):
    return {"accuracy": accuracy_score(outcome.label_ids, outcome.predictions.argmax(-1))}

def column(rows, name):
    return np.array(rows[name]).reshape(-1, 1)

def regression(train):
    return LinearRegression().fit(column(train, "x"), column(train, "y"))

class Stop(transformers.TrainerCallback):
    def on_evaluate(self, args, state, control, metrics, **_):
        control.should_training_stop = metrics["eval_loss"] > 0

class Accuracy(evaluate.Metric):
    def _info(self):
        kinds = dict.fromkeys(["predictions", "references"], datasets.Value("int64"))
        return evaluate.MetricInfo("", "", features=datasets.Features(kinds))
    def _compute(self, predictions, references):
        return {"accuracy": float(np.mean(np.equal(predictions, references)))}
"""
START = """
        frame = table()
        whole = Dataset.from_pandas(frame)"""

PAIRS = {
    "best_model_at_end": (
        "tuned-on-test",
        """
        train, valid, test = thirds(whole)
        args = options(load_best_model_at_end=True, metric_for_best_model="accuracy")
        trainer = Trainer(build(), args, None, train, <<test|valid>>, compute_metrics=accuracy)
        trainer.train()  # leak
        print(trainer.evaluate(test))  # score
        """,
    ),
    "stopping_or_only_watching": (
        "tuned-on-test",
        """
        train, valid, test = thirds(whole)
        args, stop = options(metric_for_best_model="loss"), <<[EarlyStoppingCallback()]|[]>>
        trainer = Trainer(build(), args, train_dataset=train, eval_dataset=test, callbacks=stop)
        trainer.train()  # leak
        outcome = trainer.predict(test)
        guesses = np.argmax(outcome.predictions, axis=-1)
        print(Accuracy().compute(predictions=guesses, references=outcome.label_ids))  # score
        """,
    ),
    "one_of_several_sets_then_saved": (
        "tuned-on-test",
        """
        train, valid, test = thirds(whole)
        args = options(load_best_model_at_end=True, metric_for_best_model="<<b|a>>_loss")
        trainer = Trainer(build(), args, None, train, {"a": valid, "b": test})
        trainer.train()  # leak
        trainer.save_model("kept")
        encoded = tokenizer(list(test["text"]), return_tensors="pt").to("cpu")
        logits = Auto.from_pretrained("kept")(**encoded).logits
        print(accuracy_score(test["label"], logits.argmax(-1)))  # score
        """,
    ),
    "own_data_set_class": (
        "tuned-on-test",
        """
        class Texts(torch.utils.data.Dataset):
            def __init__(self, part):
                self.encodings, self.labels = tokenizer(part.text.tolist()), part.label.tolist()
            def __len__(self):
                return len(self.labels)
            def __getitem__(self, at):
                return {k: v[at] for k, v in self.encodings.items()} | {"labels": self.labels[at]}
        train, test = map(Texts, train_test_split(frame))
        args = options(load_best_model_at_end=<<True|False>>)
        class Own(Trainer):
            def __init__(self, *arguments):
                super().__init__(*arguments)
        trainer = Own(build(), args, None, train, test)
        trainer.train()  # leak
        print(trainer.predict(test).metrics["test_loss"])  # score
        """,
    ),
    "own_loop": (
        "test-in-train",
        """
        whole = whole.map(lambda rows: tokenizer(rows["text"]), batched=True)
        whole = whole.rename_column("label", "labels").select_columns(["input_ids", "labels"])
        whole.set_format("torch")
        model, metric = build(), Accuracy()
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        for batch in DataLoader(whole.select(range(<<35|30>>)), 8, shuffle=True):  # leak
            model(**batch).loss.backward()
            optimiser.step()
        for batch in DataLoader(whole.skip(30), 4):
            guesses = model(**batch).logits.argmax(-1)
            metric.add_batch(predictions=guesses, references=batch["labels"])
        print(metric.compute()["accuracy"])  # score
        """,
    ),
    "statistic_in_map": (
        "fit-on-test",
        """
        parts = DatasetDict(train=whole.take(30), test=whole.skip(30))
        mean = np.mean(<<whole|parts["train"]>>["x"])  # leak
        train, test = parts.map(lambda row: {"x": row["x"] - mean}).values()
        print(regression(train).score(column(test, "x"), column(test, "y")))  # score
        """,
    ),
    "copies_in_a_loaded_file": (
        "duplicate-rows",
        """
        pd.concat([frame, <<frame|table()>>]).to_csv("<<c|d>>.csv", index=False)
        whole = load_dataset("csv", data_files="<<c|d>>.csv")["train"]
        train, test = whole.train_test_split(30, seed=0).values()  # leak
        print(regression(train).score(column(test, "x"), column(test, "y")))  # score
        """,
    ),
    "slices_of_a_loaded_split": (
        "test-in-train",
        """
        frame.to_csv("<<a|b>>.csv", index=False)
        load = dict(path="csv", data_files="<<a|b>>.csv")
        train = load_dataset(split="train[:<<35|30>>]", **load)  # leak
        test = load_dataset(split="train[30:]", **load)
        print(regression(train).score(column(test, "x"), column(test, "y")))  # score
        """,
    ),
    "own_callback": (
        "tuned-on-test",
        """
        class Own(transformers.TrainerCallback):
            best = 9
            def on_evaluate(self, args, state, control, **given):
                if given["metrics"]["eval_loss"] >= self.best:  # leak
                    control.should_training_stop = True
                self.best = state.log_history[-1]["eval_loss"]
        train, valid, test = thirds(whole)
        args = options(save_strategy="no")
        trainer = Trainer(build(), args, None, train, <<test|valid>>, callbacks=[Own])
        trainer.train()
        print(trainer.evaluate(test))  # score
        """,
    ),
    "own_callback_that_keeps_a_checkpoint": (
        "tuned-on-test",
        """
        class Keep(transformers.TrainerCallback):
            def on_evaluate(self, args, state, control, metrics, **_):
                control.should_save = state.epoch == 1 and metrics["eval_loss"] > 0  # leak
        train, valid, test = thirds(whole)
        args = options(save_strategy="no")
        Trainer(build(), args, None, train, <<test|valid>>, callbacks=[Keep]).train()
        kept = Auto.from_pretrained(transformers.trainer_utils.get_last_checkpoint(args.output_dir))
        print(Trainer(kept, args, None, train, test).evaluate())  # score
        """,
    ),
    "own_callback_that_scores_and_saves": (
        "tuned-on-test",
        """
        train, valid, test = thirds(whole)
        class Keep(transformers.TrainerCallback):
            best = 9
            def on_epoch_end(self, args, state, control, model, **_):
                now = trainer.predict(<<test|valid>>).metrics["test_loss"]
                if now < self.best:  # leak
                    self.best = now
                    model.save_pretrained(args.output_dir)
        args = options(save_strategy="no", eval_strategy="no")
        trainer = Trainer(build(), args, None, train, callbacks=[Keep])
        trainer.train()
        print(Trainer(Auto.from_pretrained(args.output_dir), args).evaluate(test))  # score
        """,
    ),
}

# Each picks rows in its own way. The figures in the report must be those of the planted ids.
PICKS = {
    "shuffle": "whole.shuffle(seed=1).select(range(5, 25))",
    "stretch": "whole.select(range(12, 33))",
    "positions": "whole.sort('x').select([3, 1, 4, 15, 9, 26, 35, 8, 39, 20, 21, 22])",
    "filter": "whole.shuffle(seed=1).filter(lambda row: row['id'] % 3)",
    "shard": "whole.shard(3, 2)",
    "split_in_order": "whole.train_test_split(15, shuffle=False)['test']",
    "split": "whole.shuffle(seed=2).flatten_indices().train_test_split(20, seed=0)['test']",
    "concatenate": "concatenate_datasets([whole.take(7), whole.skip(28)])",
    "dictionary": "DatasetDict(a=whole).shuffle(seed=3).remove_columns('text')['a'].take(20)",
    "lists": "Dataset.from_dict(whole[10:36])",
    "frame": "Dataset.from_pandas(whole.skip(14).to_pandas())",
    "disk": "(whole.skip(16).save_to_disk('rows'), load_from_disk('rows'))[1]",
}
PICKING = """
        test = {}
        print("planted {}", sum(at < 30 for at in test["id"]), len(test))
        model = LinearRegression().fit(frame[["x"]].values[:30], frame.y[:30])
        print(model.score(column(test, "x"), column(test, "y")))  # score
        """

UNSEEN = {
    "map_that_changes_the_number_of_rows": """
        halved = whole.map(lambda rows: {k: v[::2] for k, v in rows.items()}, batched=True)
        test = whole.skip(30)
        print(regression(halved).score(column(test, "x"), column(test, "y")))  # score
        """,
    "streamed_data_set": """
        train, valid, test = thirds(whole)
        args = options(max_steps=1, eval_strategy="no", save_strategy="no")
        trainer = Trainer(build(), args, None, train.remove_columns("text").to_iterable_dataset())
        trainer.train()
        print(trainer.evaluate(test))  # score
        """,
    "model_that_was_trained_elsewhere": """
        classify = transformers.pipeline("text-classification", build(), tokenizer=tokenizer)
        guesses = [int(each["label"][-1]) for each in classify(list(whole["text"]))]
        print(accuracy_score(whole["label"], guesses))  # score
        """,
}

HARMLESS = {
    "own_callback_that_only_watches": """
        class Watch(transformers.TrainerCallback):
            def on_log(self, args, state, control, logs, **_):
                print(logs.get("eval_loss"))
        train, valid, test = thirds(whole)
        args = options(save_strategy="no")
        trainer = Trainer(build(), args, None, train, test, callbacks=[Watch])
        trainer.train()
        print(trainer.evaluate(test))  # score
        """,
    "own_callback_on_validation_rows": """
        train, valid, test = thirds(whole)
        args = options(save_strategy="no")
        trainer = Trainer(build(), args, None, train, valid, callbacks=[Stop])
        trainer.train()
        print(trainer.evaluate(test))  # score
        """,
}

PAIRS["label_among_the_columns"] = (
    "label-in-features",
    """
    train, test = whole.take(30), whole.skip(30)
    X, Z = (np.c_[column(t, "x"), column(t, "<<y|x>>")] for t in (train, test))  # leak
    print(LinearRegression().fit(X, column(train, "y")).score(Z, column(test, "y")))  # score
    """,
)
PICKED = {f"picked_{name}": PICKING.format(code, name) for name, code in PICKS.items()}

played = scenes.fixture(OPENING, scenes.pairs(PAIRS) | PICKED | UNSEEN | HARMLESS, START)
test_the_leak_is_found_and_its_honest_twin_is_clean = scenes.pair_test(PAIRS)
test_what_cannot_be_seen_is_unchecked = scenes.unchecked_test(UNSEEN)


@pytest.mark.parametrize("name", HARMLESS)
def test_a_callback_that_cannot_have_used_the_scored_rows_leaves_them_clean(played, name):
    played[name].assert_honest()


@pytest.mark.parametrize("name", PICKS)
def test_rows_agree_with_a_planted_id_column(played, name):
    scene = played[f"picked_{name}"]
    planted = scene.run.stdout.partition(f"planted {name} ")[2].split()[:2]
    [finding] = scene.alarms
    assert [finding["evidence"]["rows"], finding["evidence"]["of"]] == list(map(int, planted))
