"""Drives the ledger with scores from a formula, in place of training."""

import math

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from studyrunner.store.results import Assessment, RunOutcome
from tests.support import opened, write_study


def scores(run, share=1.0):
    distance = abs(math.log10(run.point.weight or 1e-9) + 2)
    error = (0.01 + 0.02 * distance + 0.1 / run.point.latent_dim) / share + 0.001 * run.spec.seed
    found = {"nmse": error, "mean_nmse": 1.0, "rms_corr": min(1, 0.5 + 0.1 * distance), "needed": 2}
    return found | {"status": "finished", "energy": 1 - error}


def end(folder, ledger, run, columns, **more):
    """Ends a run with these columns, and returns its row."""
    result = run.result(RunOutcome(**vars(Assessment.from_row(columns)), **more))
    folder.save_result(result)
    ledger.record(result)
    return result.row()


def play(folder, ledger, most=math.inf, outcome=scores, on_the_way=scores):
    ran = []
    while len(ran) < most and (run := ledger.next_run()):
        columns, epochs, rungs = outcome(run), run.spec.epochs, []
        for epoch in run.rungs:
            rungs.append(Assessment.from_row(on_the_way(run, epoch / run.spec.epochs)))
            if reason := ledger.reason_to_stop(run, epoch, rungs[-1]):
                columns, epochs = rungs[-1].row() | {"status": "stopped", "reason": reason}, epoch
                break
        ran.append(end(folder, ledger, run, columns, epochs=epochs, rungs=rungs))
    return ran


def study_of(tmp_path, out="out", training=None, **search):
    folder, _, ledger = opened(write_study(tmp_path, search, training), tmp_path / out)
    return folder, ledger


def journal(folder):
    return optuna.load_study(
        study_name=None, storage=JournalStorage(JournalFileBackend(str(folder.journal)))
    )
