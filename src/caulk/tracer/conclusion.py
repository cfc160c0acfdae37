"""Hand the record of this process's trace to the judge."""

from __future__ import annotations

from collections.abc import Sequence
from signal import Signals

from caulk.core.run_settings import Settings
from caulk.flow.session import RUN
from caulk.judge import findings
from caulk.judge.conclusion import by_line, last_of, report_on
from caulk.judge.report import RunReport
from caulk.judge.verdicts import judge
from caulk.lineage.ledger import Shown
from caulk.lineage.recorder import Recorder
from caulk.lineage.scans import Scanner
from caulk.lineage.values import Score
from caulk.record.schema import EqualRows, Record
from caulk.tracer import guarded, skipped_stages
from caulk.tracer.near_copies import with_near_copies
from caulk.tracer.quick.report import quick_report_on


def record(shown: Sequence[Shown] | None = None) -> Record:
    if RUN.exchange and not RUN.is_child:
        with RUN.looking():
            RUN.exchange.gather()
    scanner = Scanner(RUN.ledger, RUN.exchange.fetch_cells if RUN.exchange else None)
    recorder = Recorder(RUN.ledger, RUN.group, RUN.time, scanner)
    made = recorder.record(shown)
    if shown is None and not RUN.is_quick:
        # Estimates take time, so they are made only where they will be used.
        lines = [last_of(line) for line in by_line(judge(made))]
        wanted = (
            (each.score, any(isinstance(audit, EqualRows) for audit in each.failed))
            for each in lines
            if each.verdict == "leaked" or (RUN.fix and each.verdict != "training")
        )
        with RUN.looking():
            made = recorder.estimated(made, wanted, bool(RUN.fix))
    return with_near_copies(made, RUN.ledger)


def conclude(script: str, exit_code: int | None = None, incomplete: str | None = None) -> RunReport:
    """The report on all that the trace has seen so far."""
    made = record()
    report = (quick_report_on if RUN.is_quick else report_on)(made)
    report = report.replace(record=made) if RUN.fix else report
    incomplete = incomplete or report.incomplete
    return guarded.fold_in(
        report.replace(script=script, exit_code=exit_code, incomplete=incomplete)
    )


def conclude_command(command: str, code: int, settings: Settings) -> RunReport:
    """The report on what the processes under a command have handed in."""
    RUN.join(settings)
    assert RUN.exchange
    with RUN.looking():
        RUN.exchange.finish()
    if code:
        how = f"exited with code {code}" if code > 0 else f"was ended by {Signals(-code).name}"
        report = conclude(command, code if code > 0 else None, f"the command {how}")
    elif not RUN.ledger.stages:
        why = "no Python code of the project's ran on data"
        hint = "if all was up to date, force its stages to run, as with make -B or dvc repro -f"
        lacking = RUN.exchange.pythons_without_caulk()
        hint = f"install caulk for {lacking[0]}" if lacking else hint
        report = conclude(command, code, f"{why}; {hint}")
    else:
        report = conclude(command, code)
        if any(score.verdict == "clean" for score in report.scores):
            skipped = skipped_stages.notes_on(RUN.ledger.stages.values(), settings.started)
            report = report.replace(notes=[*report.notes, *skipped])
    return report.replace(check="exec")


def leaks_of(shown: Sequence[Shown]) -> list[findings.Occurrence]:
    """The leaks of these scores alone, in the light of all the others."""
    own = {(each.score.time - RUN.ledger.began, each.site.recorded()) for each in shown}
    recorded = record()
    scores = (j for j in judge(recorded) if (j.score.time, j.score.reported_at) in own)
    return list(findings.leaks(scores, recorded))


def is_certain_leak(score: Score) -> bool:
    """A later score can excuse an influence, but not training on what was scored."""
    if score.passes:
        # A loss that is shown before its `backward` is not yet known to be a training loss.
        return False
    [judged] = judge(record([Shown(score.but(), score.place.site, False)]))
    judged.leaks.clear()
    judged.stands_for_test = False
    return any(leak.finding.severity == "error" for leak in findings.leaks([judged]))
