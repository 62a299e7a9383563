# Give --data-dir if you have the data already.
benchmark: cifar100-10cls
strategy: [introgan, introgan-plus, slda, er, joint, finetune]
