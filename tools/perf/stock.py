"""Whole runs against Avalanche's own strategies and loaders, with the same network, steps and evaluations."""

import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.logging import BaseLogger
from avalanche.training import Naive, Replay
from avalanche.training.plugins import EvaluationPlugin
from PIL import Image
from torchvision import transforms

from clgen_bench import Classifier, ClassRows, create_strategy, load_benchmark, run
from tools.perf.timing import alternating

EPOCHS = 1


class Pictures(torch.utils.data.Dataset):
    """As torchvision serves Fashion-MNIST to Avalanche's SplitFMNIST."""

    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.5)])

    def __init__(self, data):
        self.images, self.targets = data.images[:, 0], data.labels.tolist()

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, row):
        return self.transform(Image.fromarray(self.images[row].numpy())), self.targets[row]


def stock_run(strategy_class, settings, **options):
    fashion = load_benchmark("fmnist-2cls")
    train, test = Pictures(fashion.train_images(range(10))), Pictures(fashion.test_images(range(10)))
    benchmark = nc_benchmark(train, test, 5, task_labels=False, shuffle=False)
    model = Classifier(fashion.shape, settings.width)
    for module in model.modules():
        if isinstance(module, ClassRows):
            module.grow(10)
    strategy = strategy_class(
        model=model,
        optimizer=torch.optim.Adam(model.parameters(), settings.lr),
        criterion=torch.nn.CrossEntropyLoss(),
        train_mb_size=settings.batch_size,
        train_epochs=EPOCHS,
        eval_mb_size=250,
        evaluator=EvaluationPlugin(accuracy_metrics(stream=True), loggers=[BaseLogger()]),
        **options,
    )
    for number, experience in enumerate(benchmark.train_stream, 1):
        strategy.train(experience)
        strategy.eval(benchmark.test_stream[:number])
    return strategy.clock.train_iterations


def against_avalanche():
    for name, stock, options in (("finetune", Naive, {}), ("er", Replay, {"mem_size": 200})):
        yield compare(name, stock, options)


def compare(name, stock, options):
    benchmark = load_benchmark("fmnist-2cls")
    settings = create_strategy(name, benchmark).settings
    steps = EPOCHS * len(benchmark.train_stream[0].dataset) // settings.batch_size

    def our_run():
        run("fmnist-2cls", name, settings={"iterations": steps, "evaluations": 1}, device="cpu", restart=True)

    def their_run():
        assert stock_run(stock, settings, **options) == 5 * steps

    ours, theirs = alternating(our_run, their_run, rounds=1)
    return f"{name}, {5 * steps} steps: {ours:.1f} s against {theirs:.1f} s for {stock.__name__}, {theirs / ours:.2f}x"
