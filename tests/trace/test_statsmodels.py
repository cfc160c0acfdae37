"""statsmodels, by arrays and by formulas, with its time-series models."""

import pytest

from caulk.libraries.statsmodels.specification import names_in
from tests.trace import harness, scenes

harness.preload("statsmodels.api", "statsmodels.formula.api", "caulk.libraries.statsmodels")

IMPORTS = """
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.metrics import mean_squared_error
from statsmodels.tools.eval_measures import rmse
"""
TABLE = """
rng = np.random.default_rng(0)
df = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "c"])
df["y"] = df["a"] + rng.normal(size=120)
df.index = pd.date_range("2020-01-01", periods=120)
"""
SPLIT = "train, test = df.iloc[:90], df.iloc[90:]"
CENTRE = 'df["a"] = df["a"] - df["a"]<<|.iloc[:90]>>.mean()  # leak'

MODELS = {
    "arrays": """
fit = sm.OLS(train["y"].values, sm.add_constant(train[["a", "b"]].values)).fit()
print(rmse(test["y"], fit.predict(sm.add_constant(test[["a", "b"]].values))))""",
    "formula": """
fit = smf.ols("y ~ a + I(b ** 2)", data=train).fit()
print(fit.summary(), fit.rsquared, (fit.resid**2).mean())
print(((fit.predict(test) - test["y"]) ** 2).mean())""",
    "design matrices": """
import patsy
y, X = patsy.dmatrices("y ~ a + b", df, return_type="dataframe")
print(rmse(y["y"][90:], sm.OLS(y[:90], X[:90]).fit().predict(X[90:])))""",
    "subset": """
fit = smf.glm("y ~ a", df, subset=df.index < test.index[0]).fit()
print(rmse(test["y"], fit.get_prediction(test).predicted_mean))""",
    "intervals": """
fit = sm.OLS(train["y"], train[["a", "b"]]).fit()
print(rmse(test["y"], fit.get_prediction(test[["a", "b"]]).summary_frame()["mean"]))""",
    "logit": """
fit = sm.Logit(train["y"] > 0, sm.add_constant(train[["a", "b"]])).fit(disp=0)
print(np.mean((fit.predict(sm.add_constant(test[["a", "b"]])) > 0.5) == (test["y"] > 0)))""",
    "parameters": """
fit = sm.OLS(train["y"], train[["a", "b"]]).fit()
print(mean_squared_error(test["y"], test[["a", "b"]].values @ fit.params.values))""",
    "file": """
smf.ols("y ~ a + b", data=train).fit().save("fit.pkl")
print(rmse(test["y"], sm.load("fit.pkl").predict(test)))""",
    "forecast": """
fit = sm.tsa.ARIMA(train["a"], order=(1, 0, 0)).fit()
print(np.abs(fit.forecast(30) - test["a"]).mean())""",
    "dates": """
fit = sm.tsa.SARIMAX(train["y"], exog=train[["a"]], order=(1, 0, 0)).fit(disp=0)
print(rmse(test["y"], fit.predict(test.index[0], test.index[-1], exog=test[["a"]])))""",
    "positions": """
fit = sm.tsa.AutoReg(train["a"], lags=2).fit()
print(rmse(test["a"], fit.predict(start=90, end=119)))""",
    "smoothing": """
fit = sm.tsa.SimpleExpSmoothing(train["a"], initialization_method="estimated").fit()
print(rmse(test["a"], fit.forecast(30)), rmse(train["a"], fit.fittedvalues))""",
    "appended": """
fit = sm.tsa.ARIMA(train["a"], order=(1, 0, 0)).fit().append(test["a"])
print(rmse(test["a"], fit.get_prediction(start=90).predicted_mean))""",
    "vector": """
fit = sm.tsa.VAR(train[["a", "b"]]).fit(1)
print(mean_squared_error(test[["a", "b"]], fit.forecast(train[["a", "b"]].values[-1:], 30)))""",
    "walk forward": """
history, guesses = list(train["a"].values), []
for value in test["a"].values:
    guesses.append(sm.tsa.AutoReg(history, lags=1).fit().forecast()[0])
    history.append(value)
print(mean_squared_error(test["a"], guesses))""",
}


PAIRS = {name: ("fit-on-test", scenes.joined(CENTRE, SPLIT, fit)) for name, fit in MODELS.items()}

played = scenes.fixture(IMPORTS, scenes.pairs(PAIRS), TABLE)
test_a_statistic_of_all_rows_is_followed_through_the_model = scenes.pair_test(PAIRS)


def test_only_the_columns_that_a_formula_names_are_features(trace):
    script = """
    df["echo"] = df["y"] * 2 + df["b"]  # leak
    df["c"] = df["c"] - df["c"].mean()
    train, test = df.iloc[:90], df.iloc[90:]
    print(rmse(test["y"], smf.ols(FORMULA, train).fit().predict(test)))
    """
    trace(IMPORTS, TABLE, "FORMULA = 'y ~ a + b'", script).assert_honest()
    trace(IMPORTS, TABLE, "FORMULA = 'y ~ a + Q(\"echo\")'", script).assert_leaks(
        "label-in-features"
    )


@pytest.mark.parametrize(
    ("side", "names"),
    [
        ("a + C(b, Treatment('c')) + np.log(d)", ["a", "b", "np", "d"]),
        ("Q('unit price') * `a b` + x:z - 1", ["unit price", "a b", "x", "z"]),
        ("a + b - b + I(c - d)", ["a", "c", "d"]),
    ],
)
def test_the_names_in_a_formula(side, names):
    assert names_in(side) == names


@pytest.mark.parametrize(
    "score",
    [
        "rmse(df['y'], fit.fittedvalues)",
        "(fit.resid ** 2).mean()",
        "fit.rsquared",
    ],
)
def test_a_fit_on_all_rows_gives_only_training_scores(trace, score):
    run = trace(IMPORTS, TABLE, SPLIT, "fit = smf.ols('y ~ a', df).fit()", f"print({score})")
    assert run.verdicts == ["training"]
    assert [finding["rule"] for finding in run.alarms] == ["no-held-out-score"]


@pytest.mark.parametrize(
    "predicted",
    [
        "smf.ols('y ~ a', df).fit().predict(test)",
        "sm.tsa.AutoReg(df['y'], 1).fit().predict(start=90, end=119)",
    ],
)
def test_a_fit_on_all_rows_is_a_leak_once_some_are_scored_as_the_test(trace, predicted):
    run = trace(IMPORTS, TABLE, SPLIT, f"print(rmse(test['y'], {predicted}))  # leak")
    run.assert_leaks("test-in-train")


def test_a_forecast_is_scored_on_the_rows_of_another_file(trace):
    script = """
    pd.DataFrame({"y": rng.normal(size=12)}).to_csv("later.csv")
    later = pd.read_csv("later.csv")["y"].values
    print(np.abs(sm.tsa.AutoReg(df["y"].values, 1).fit().forecast(12) - later).mean())
    """
    trace(IMPORTS, TABLE, script).assert_honest()


def test_an_order_that_is_chosen_on_the_test_rows_is_found(trace):
    script = """
    best, lowest = None, np.inf
    for lags in (3, 2, 1):
        fit = sm.tsa.AutoReg(df["y"].iloc[:60], lags).fit()
        error = rmse(df["y"].iloc[60:90], fit.forecast(30))
        if error < lowest:  # leak
            best, lowest = lags, error
    fit = sm.tsa.AutoReg(df["y"].iloc[:END], best).fit()
    print(rmse(df["y"].iloc[END : END + 30], fit.forecast(30)))
    """
    trace(IMPORTS, TABLE, "END = 60", script).assert_leaks("tuned-on-test")
    trace(IMPORTS, TABLE, "END = 90", script).assert_honest()


def test_results_that_are_kept_for_their_score_are_chosen(trace):
    script = """
    best, lowest = None, np.inf
    for formula in ("y ~ b", "y ~ a", "y ~ a + c"):
        fit = smf.ols(formula, df.iloc[:60]).fit()
        error = rmse(pick["y"], fit.predict(pick))
        if error < lowest:  # leak
            best, lowest = fit, error
    print(rmse(test["y"], best.predict(test)))
    """
    trace(IMPORTS, TABLE, SPLIT, "pick = test", script).assert_leaks("tuned-on-test")
    trace(IMPORTS, TABLE, SPLIT, "pick = df.iloc[60:90]", script).assert_honest()


def test_columns_that_are_kept_for_their_p_values_have_learned(trace):
    script = """
    p = sm.OLS(seen["y"], seen[["a", "b", "c"]]).fit().pvalues  # leak
    kept = p[p < 0.05].index
    print(rmse(test["y"], sm.OLS(train["y"], train[kept]).fit().predict(test[kept])))
    """
    trace(IMPORTS, TABLE, SPLIT, "seen = df", script).assert_leaks("fit-on-test")
    trace(IMPORTS, TABLE, SPLIT, "seen = train", script).assert_honest()


def test_a_branch_on_an_information_criterion_is_a_choice(trace):
    script = """
    best, lowest = None, np.inf
    for lags in (1, 2, 3):
        criterion = sm.tsa.AutoReg(seen["y"], lags).fit().aic
        if criterion < lowest:  # leak
            best, lowest = lags, criterion
    print(rmse(test["y"], sm.tsa.AutoReg(train["y"], best).fit().forecast(30)))
    """
    trace(IMPORTS, TABLE, SPLIT, "seen = df", script).assert_leaks("tuned-on-test")
    trace(IMPORTS, TABLE, SPLIT, "seen = train", script).assert_honest()
