"""Writes mne.json: MNE's answers on a simulated EEG, so that the tests need no MNE.

python -m tests.signals.mne_reference
"""

import json
from pathlib import Path

import numpy as np
from scipy import sparse, stats

ELECTRODES, TIMES, SUBJECTS = 4, 25, 11
STORED = Path(__file__).with_name("mne.json")


def eeg():
    """Subjects by columns, with an evoked wave; and the columns' adjacency."""
    noise = np.random.default_rng(8).normal(size=(SUBJECTS, ELECTRODES, TIMES + 3))
    smooth = sum(noise[..., i : i + TIMES] for i in range(4)) / 2
    time = np.arange(TIMES)
    wave = 1.3 * np.exp(-(((time - 7) / 3) ** 2)) - np.exp(-(((time - 17) / 2) ** 2))
    signal = smooth + np.array([1, 1, 0.5, 0])[:, None] * wave
    neighbours = sparse.kronsum(sparse.eye(TIMES, k=1), sparse.eye(ELECTRODES, k=1))
    return signal.reshape(SUBJECTS, -1).round(3), (neighbours + neighbours.T).tocoo()


def main():
    from mne.stats import permutation_cluster_1samp_test, permutation_cluster_test

    signal, adjacency = eeg()
    how = {"out_type": "indices", "verbose": False}

    def by_column(found):
        pvalues = np.ones(signal.shape[1])
        for (columns,), pvalue in zip(found[1], found[2], strict=True):
            pvalues[columns] = pvalue
        return pvalues.round(8).tolist()

    def one_sample(threshold, **more):
        return permutation_cluster_1samp_test(signal, threshold, 4096, **how, **more)

    cut, steps = stats.t.ppf(0.975, SUBJECTS - 1), {"start": 0, "step": 0.02}
    groups = [signal[:4], -signal[4:8], signal[8:] / 2]
    answers = {
        "chain": by_column(one_sample(cut)),
        "grid": by_column(one_sample(cut, adjacency=adjacency)),
        "greater": by_column(one_sample(1.5, tail=1, adjacency=adjacency)),
        "tfce": one_sample(steps, adjacency=adjacency)[2].round(8).tolist(),
        "groups": by_column(
            permutation_cluster_test(groups, None, 20000, 1, adjacency=adjacency, rng=1, **how)
        ),
    }
    STORED.write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main()
