"""Drives the ledger with scores from a formula, in place of training."""

import math

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from tests.support import opened, write_study


def scores(run, share=1.0):
    row = run.row
    distance = abs(math.log10(row.get("weight", 1e-9)) + 2)
    error = (0.01 + 0.02 * distance + 0.1 / row["latent_dim"]) / share + 0.001 * row["seed"]
    found = {"nmse": error, "mean_nmse": 1.0, "rms_corr": min(1, 0.5 + 0.1 * distance), "needed": 2}
    return found | {"status": "finished", "energy": 1 - error}


def play(folder, ledger, most=math.inf, outcome=scores, on_the_way=scores):
    ran = []
    while len(ran) < most and (run := ledger.next_run()):
        row = run.row | outcome(run) | {"epochs": run.spec.epochs, "rungs": []}
        for epoch in run.rungs:
            row["rungs"].append(on_the_way(run, epoch / run.spec.epochs))
            if reason := ledger.reason_to_stop(run, epoch, row["rungs"][-1]):
                row |= row["rungs"][-1] | {"status": "stopped", "reason": reason, "epochs": epoch}
                break
        folder.save_result(row)
        ledger.record(row)
        ran.append(row)
    return ran


def study_of(tmp_path, out="out", training=None, **search):
    folder, _, ledger = opened(write_study(tmp_path, search, training), tmp_path / out)
    return folder, ledger


def journal(folder):
    return optuna.load_study(
        study_name=None, storage=JournalStorage(JournalFileBackend(str(folder.journal)))
    )
