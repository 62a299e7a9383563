benchmark: mnist-2cls
strategy: [introgan, mergan-jtr, dgr, introgan-plus, slda]
