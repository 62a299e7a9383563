benchmark: fmnist-2cls
strategy: [mergan-ra, esgr, dgm, ddgr, intronet, lwf, derpp]
