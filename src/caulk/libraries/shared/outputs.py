"""Libraries that put figures before the user: plots, displays, loggers and trackers."""

from __future__ import annotations

from collections.abc import Iterator

from caulk.libraries import Call, Event, Show, summary


def _values(call: Call) -> list[object]:
    return [*call.args, *call.kwargs.values()]


@summary(
    *("IPython.display", "IPython.InteractiveShell.display*", "rich.print", "rich.Console.*"),
    *("tqdm.:tqdm.set_*", "tqdm.:tqdm.write", "click.echo", "click.secho", "typer.echo"),
    *("loguru.Logger.*", "absl.logging.*", "streamlit.*", "streamlit.DeltaGenerator.*"),
    *("mlflow.log_*", "wandb.log", "wandb.Run.log", "comet_ml.CometExperiment.log_*"),
    *("torch.SummaryWriter.add_*", "tensorboardX.SummaryWriter.add_*", "dvclive.Live.log*"),
    *("ipykernel.OutStream.write", "colorama.StreamWrapper.write"),
)
def shown(call: Call) -> Iterator[Event]:
    yield Show(_values(call))


@summary(
    *("matplotlib.*", "matplotlib.Artist.*", "seaborn.*", "seaborn._BaseGrid.*", "altair.*"),
    *("plotly.*", "plotly.BaseFigure.*", "mlxtend.plotting.*", "missingno.*", "scikitplot.*"),
    *("pandas.plotting.*", "wordcloud.WordCloud.*"),
)
def plotted(call: Call) -> Iterator[Event]:
    values = [] if call.name.endswith(("lim", "axis")) else _values(call)
    yield Show([value for value in values if not isinstance(value, str)], plotted=True)
    yield Show([value for value in values if isinstance(value, str)])
