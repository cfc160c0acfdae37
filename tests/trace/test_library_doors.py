"""Settings, weights and callbacks that carry the test rows into a library's model.

`<<leaky|honest>>` marks how the two scenes of a pair differ.
"""

import pytest

from tests.trace import scenes
from tests.trace.scripts import DATA, SPLIT

OPENING = """
import category_encoders, lightgbm as lgb, statsmodels.api as sm, torch, xgboost as xgb
from sklearn import base, feature_selection, svm
from sklearn.metrics import r2_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
np.random.seed(0)

def T(array):
    return torch.tensor(array).float()

def trained(net, X, y, loss=nn.functional.mse_loss, lr=0.1):
    optimiser = torch.optim.SGD(net.parameters(), lr)
    loss(net(T(X))[:, 0], T(y)).backward()
    optimiser.step()
    return net

class Shifted(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(5, 1)
    def forward(self, x):
        return self.layer(self.shifted(x))
    def shifted(self, x):
        return x - self.mean

class Centre(base.BaseEstimator, base.TransformerMixin):
    def __init__(self, mean):
        self.mean = mean
    def fit(self, X, y=None):
        return self
    def transform(self, X):
        return X - self.mean
"""
START = f"""
X, y = make_classification(n_samples=200, n_features=5, n_redundant=0, flip_y=0.2)
{SPLIT}
"""
NET = "print(r2_score(y_test, net(T(X_test))[:, 0].detach().numpy()))"
NETWORKS = {
    "a learning rate": "net = trained(nn.Linear(5, 1), X_train, y_train, lr=<<X|X_train>>.std())",
    "a bias filled before training": """
        net = nn.Linear(5, 1)
        net.bias.data.fill_(<<y|y_train>>.mean())
        trained(net, X_train, y_train)
        """,
    "a bias set by an initialiser": """
        net = nn.Linear(5, 1)
        nn.init.constant_(net.bias, <<y|y_train>>.mean())
        trained(net, X_train, y_train)
        """,
    "a bias moved after training": """
        net = trained(nn.Linear(5, 1), X_train, y_train)
        with torch.no_grad():
            net.bias += <<y|y_train>>.mean()
        """,
    "weights replaced": """
        net = nn.Linear(5, 1)
        net.weight.data = T(<<X|X_train>>.mean(0))[None]
        trained(net, X_train, y_train)
        """,
    "a buffer": """
        net = Shifted()
        net.register_buffer("mean", T(<<X|X_train>>.mean(0)))
        trained(net, X_train, y_train)
        """,
    "an attribute set after training": """
        net = Shifted()
        net.mean = 0
        trained(net, X_train, y_train)
        net.mean = T(<<X|X_train>>).mean(0)
        """,
    "a name that forward reads": """
        mean = T(<<X|X_train>>).mean(0)
        class Net(nn.Linear):
            def forward(self, x):
                return super().forward(x - mean)
        net = trained(Net(5, 1), X_train, y_train)
        """,
    "a weight in the loss": """
        loss = nn.BCEWithLogitsLoss(pos_weight=T(<<y|y_train>>).mean())
        net = trained(nn.Linear(5, 1), X_train, y_train, loss)
        """,
    "a collate function": """
        mean = T(<<X|X_train>>).mean(0)
        def collate(rows):
            return torch.stack([x for x, _ in rows]) - mean, torch.stack([v for _, v in rows])
        net = nn.Linear(5, 1)
        optimiser = torch.optim.SGD(net.parameters(), 0.1)
        for a, b in DataLoader(TensorDataset(T(X_train), T(y_train)), 50, collate_fn=collate):
            nn.functional.mse_loss(net(a)[:, 0], b).backward()
            optimiser.step()
        """,
}
MODEL = "print(r2_score(y_test, model.predict(X_test)))"
EARLIER = "earlier = LinearRegression().fit(*<<(X, y)|(X_train, y_train)>>)"
MODELS = {
    "an offset": f"""
        {EARLIER}
        model = sm.GLM(y_train, X_train, offset=earlier.predict(X_train)).fit()
        """,
    "starting values": f"""
        {EARLIER}
        model = sm.Logit(y_train, X_train).fit(start_params=earlier.coef_, disp=0)
        """,
    "a setting assigned": """
        model = svm.SVC()
        model.gamma = 1 / <<X|X_train>>.var()
        model.fit(X_train, y_train)
        """,
    "a metric's parameters": """
        settings = dict(VI=np.diag(<<X|X_train>>.var(0)))
        model = KNN(metric="mahalanobis", metric_params=settings).fit(X_train, y_train)
        """,
    "a selector's function": """
        rows = <<X, y|X_train, y_train>>
        select = feature_selection.SelectKBest(lambda *_: feature_selection.f_classif(*rows), k=2)
        model = make_pipeline(select, KNN()).fit(X_train, y_train)
        """,
    "a parameter of the user's own step": """
        model = make_pipeline(Centre(<<X|X_train>>.mean(0)), KNN()).fit(X_train, y_train)
        """,
    "a callback that holds rows": """
        rows, labels = <<X_test, y_test|X_train, y_train>>
        def stop(env):
            if r2_score(labels, env.model.predict(rows)) > -1:
                raise lgb.EarlyStopException(env.iteration, [])
        model = lgb.train(dict(verbose=-1), lgb.Dataset(X_train, y_train), 9, callbacks=[stop])
        """,
    "a callback among the settings": """
        rows, labels = <<X_test, y_test|X_train, y_train>>
        class Stop(xgb.callback.TrainingCallback):
            def after_iteration(self, booster, epoch, log):
                return r2_score(labels, booster.predict(xgb.DMatrix(rows))) > -1
        model = xgb.XGBRegressor(n_estimators=9, callbacks=[Stop()]).fit(X_train, y_train)
        """,
}
DOORS = {
    **{name: scenes.joined(source, NET) for name, source in NETWORKS.items()},
    **{name: scenes.joined(source, MODEL) for name, source in MODELS.items()},
    "labels as an offset of the predictions": """
        model = sm.GLM(y_train, X_train).fit()
        print(r2_score(y_test, model.predict(X_test, offset=<<y_test|X_test[:, 0]>>)))
        """,
    "a margin set on a container": f"""
        {EARLIER}
        rows = xgb.DMatrix(X_train, y_train)
        rows.set_base_margin(earlier.predict(X_train))
        print(r2_score(y_test, xgb.train({{}}, rows, 2).predict(xgb.DMatrix(X_test))))
        """,
    "the user's own step under cross-validation": """
        steps = make_pipeline(Centre(<<X|X_train>>.mean(0)), KNN())
        print(cross_val_score(steps, X_test, y_test).mean())
        """,
    "an encoder that is given labels and ignores them": """
        groups = pd.DataFrame({"g": (X[:, 0] > 0).astype(str)})
        train, test, known, truth = train_test_split(groups, y)
        encoder = category_encoders.TargetEncoder().fit(*<<(groups, y)|(train, known)>>)
        model = KNN().fit(encoder.transform(train), known)
        print(model.score(encoder.transform(test, truth), truth))
        """,
}

played = scenes.fixture(
    scenes.joined(DATA, OPENING),
    scenes.pairs({name: (None, source) for name, source in DOORS.items()}),
    START,
)


@pytest.mark.parametrize("name", DOORS)
def test_the_leak_is_not_clean_and_its_honest_twin_is(played, name):
    assert played[f"{name}_leaky"].verdicts[-1] in ("leaked", "unchecked")
    played[f"{name}_honest"].assert_honest()
