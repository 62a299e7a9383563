# Give --data-dir if you have the data already.
benchmark: [cifar10-2cls, cifar100-10cls]
strategy: slda
