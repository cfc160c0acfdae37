"""Start a run: of this process, and of all those that it starts."""

from __future__ import annotations

from typing import Any

from caulk.core.run_settings import Settings
from caulk.flow.session import RUN
from caulk.tracer.launch import startup, tracing


def start(script: str = "", **options: Any) -> None:
    startup.stand_down()
    settings = Settings.of_new_run(**options)
    tracing.begin(settings, startup.wake)
    if script and RUN.exchange:
        RUN.exchange.begin_stage(script, is_child=False)
    RUN.undo.append(settings.offer_to_children())
