"""Avalanche's own strategies, by the names that --strategy takes. It needs no torch."""

from typing import Any, NamedTuple

PREFIX = "avalanche:"


class Stock(NamedTuple):
    summary: str
    defaults: dict[str, Any] = {}
    """For the arguments that its constructor requires."""


STOCK = {
    "AGEM": Stock("Averaged gradient episodic memory", {"patterns_per_exp": 40}),
    "CWRStar": Stock("Copy weights with re-initialisation", {"cwr_layer_name": "classifier"}),
    "Cumulative": Stock("All the data so far"),
    "DER": Stock("Dark experience replay"),
    "ER_ACE": Stock("Replay with an asymmetric cross-entropy"),
    "EWC": Stock("Elastic weight consolidation", {"ewc_lambda": 100.0}),
    "FromScratchTraining": Stock("New weights for each experience"),
    "GDumb": Stock("Training on a balanced buffer alone"),
    "GenerativeReplay": Stock("Replay from a small variational autoencoder"),
    "ICaRL": Stock("Herded exemplars and the nearest mean", {"memory_size": 200, "fixed_memory": True}),
    "LFL": Stock("Less-forgetful learning", {"lambda_e": 1.0}),
    "LwF": Stock("Learning without forgetting", {"alpha": 1.0, "temperature": 2.0}),
    "MAS": Stock("Memory-aware synapses"),
    "MER": Stock("Meta-experience replay, which makes many updates a step"),
    "MIR": Stock("Maximally interfered retrieval", {"mem_size": 200, "subsample": 50, "batch_size_mem": 10}),
    "Naive": Stock("The new data alone"),
    "Replay": Stock("Replay from a buffer"),
    "SCR": Stock("Supervised contrastive replay"),
    "StreamingLDA": Stock("Streaming linear discriminant analysis on the untrained trunk"),
    "SynapticIntelligence": Stock("Synaptic intelligence, also called avalanche:SI", {"si_lambda": 1.0}),
}
ALIASES = {"SI": "SynapticIntelligence"}

_NO_CLASSIFIER = "it trains an autoencoder and has no classifier"
_OWN_NETWORK = "it works only on a pretrained network of its own"
_NEEDS_TASKS = "it must be told each test image's task"
REFUSED = {
    "AETraining": _NO_CLASSIFIER,
    "AR1": _OWN_NETWORK,
    "BiC": "its second stage fails on current versions of torch",
    "CoPE": "it stops after one step of each experience, since it is made for online streams",
    "ER_AML": "it keeps iterators that no checkpoint can hold",
    "ExpertGateStrategy": _OWN_NETWORK,
    "FeatureReplay": "its buffer holds features, which a checkpoint cannot restore",
    "GEM": "it needs a solver that Avalanche does not install",
    "GSS_greedy": "it fails on current versions of torch",
    "JointTraining": "it takes the whole stream at once; avalanche:Cumulative takes it an experience at a time",
    "LearningToPrompt": _OWN_NETWORK,
    "PNNStrategy": _NEEDS_TASKS,
    "PackNet": _NEEDS_TASKS,
    "VAETraining": _NO_CLASSIFIER,
}
