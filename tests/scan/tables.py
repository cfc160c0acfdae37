"""Tables with one planted leak each. With `leaks=False`, the honest twin."""

import numpy as np
import pandas as pd


def plain(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 5)).round(4), columns=list("abcde"))
    return table.assign(label=(table.a + rng.normal(size=rows) > 0).astype(int))


def patients(leaks, count=80, visits=8, noise=0.25):
    rng = np.random.default_rng(1)
    patient = np.repeat(np.arange(count), visits)
    table = plain(len(patient)).assign(patient=[f"p{each:03}" for each in patient])
    if leaks:
        table[list("abcde")] = table[list("abcde")] * noise + rng.normal(size=(count, 5))[patient]
        table["label"] = rng.integers(0, 2, count)[patient]
    return table


def speakers(leaks):
    """Each says every word, so a speaker's labels are no more alike than any."""
    rng, speaker, word = np.random.default_rng(0), np.arange(900) // 60, np.arange(900) % 4
    sounds = rng.normal(size=(900, 8)) + rng.normal(size=(4, 8))[word]
    sounds += 1.5 * rng.normal(size=(15, 4, 8))[speaker, word] * leaks
    return pd.DataFrame(sounds.round(4)).add_prefix("x").assign(speaker=speaker, label=word)


def augmented(leaks):
    """Rows get two noisy copies, before or after the last 150 are set aside."""
    rng, table = np.random.default_rng(0), plain(400)
    part = table if leaks else table[:-150]
    noisy = pd.concat([part] * 3).sample(frac=1, random_state=0)
    noisy[list("abcde")] += rng.normal(0, 0.01, (len(noisy), 5))
    return (noisy if leaks else pd.concat([noisy, table[-150:]])).round(4)


def days(leaks):
    table = plain().assign(date=pd.date_range("2020-01-01", periods=600).strftime("%d.%m.%Y"))
    drift = np.arange(600) / 100
    return table.assign(b=drift, label=table.a + table.c / 2 + np.sin(drift * 2) * 3 * leaks)


def refunds(leaks):
    table = plain()
    is_filled = table.label == 1 if leaks else table.b > 0
    return table.assign(refund=np.where(is_filled, np.arange(600) % 30, np.nan))


def totals(leaks, formula="a * b"):
    table = plain()
    table[["a", "b"]] = table[["a", "b"]].abs() + 1
    return table.assign(label=(table.eval(formula) + table.e * (not leaks)).round(3)).drop(
        columns="e"
    )


def shops(leaks, kind="plain", counted=None):
    """`counted` are the rows that the means are taken over."""
    table = plain().assign(shop=np.random.default_rng(2).integers(0, 90, 600))
    source = table if leaks else table[:450] if counted is None else table[counted]
    sums, counts = (table.shop.map(source.groupby("shop").label.agg(f)) for f in ("sum", "size"))
    prior, own = source.label.mean(), table.index.isin(source.index)
    weight = 1 / (1 + np.exp(-(counts - 5) / 2))
    rates = {
        "plain": sums / counts,
        "smoothed": (sums + 10 * prior) / (counts + 10),
        "sigmoid": weight * sums / counts + (1 - weight) * prior,
        "leave-one-out": (sums - table.label * own) / (counts - own).replace(0, np.nan),
    }
    return table.assign(rate=rates[kind].fillna(prior).round(5))


def balanced(leaks):
    """The rare class is filled up with rows between its own, before or after the last 150."""
    from imblearn.over_sampling import SMOTE

    table = plain(900).assign(label=(np.arange(900) % 6 == 0).astype(int))
    part = table if leaks else table[:-150]
    features, labels = SMOTE(random_state=0).fit_resample(part.drop(columns="label"), part.label)
    filled = features.assign(label=labels).sample(frac=1, random_state=0)
    return (filled if leaks else pd.concat([filled, table[-150:]])).round(4)
