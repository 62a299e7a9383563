# Give --data-dir if you have the data already.
benchmark: [cifar10-2cls, cifar100-10cls, tinyimagenet-20cls]
strategy: slda
