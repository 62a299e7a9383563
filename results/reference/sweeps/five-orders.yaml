benchmark: fmnist-2cls
strategy: [introgan, mergan-jtr, dgr, introgan-plus, slda, icarl, er, subset, joint, finetune]
order: all
