# Real images in as many bytes as introgan-plus keeps.
benchmark: fmnist-2cls
strategy: subset
set: {budget_bytes: 10036536}
