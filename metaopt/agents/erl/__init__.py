"""ERL-Re² (Hao et al., arXiv:2210.17375): evolution and TD3 over one shared encoder.

A *head* is a linear policy on the encoder's features: a row per action, of weights and then a bias.
"""
