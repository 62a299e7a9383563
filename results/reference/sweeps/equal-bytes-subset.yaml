# Real images in slightly more bytes than introgan-plus keeps.
benchmark: fmnist-2cls
strategy: subset
set: {budget_bytes: 10036536}
