"""ERL-Re² (Hao et al., arXiv:2210.17375): evolution and TD3 over one shared encoder.

A *head* is a linear policy on the encoder's features: a row per action, of weights and then a bias.

It departs from the authors' code (github.com/yeshenpy/ERL-Re2 at 52330e9) in these points:

- The value function embeds each action's weights with its own bias. Their reshape misaligns them.
- The RL head and the encoder take their gradients before either steps.
- All members play the same episodes in a generation, so that fitness differs by the policy alone.
- The population does not vary during the warm-up, where it has no fitness.
- The surrogate fitness does not bootstrap from a termination at step H. It averages
  `fitness_episodes`, and it works with `value_input = "features"`.
- The RL policy never replaces any elite's copy, where theirs protects only the first.
- Distillation ranks parents by their own fitness, and measures distance by their present actions.
- Training stops at `steps`, within an episode if need be. A population that is cut short does not
  evolve, and its first elite stands as champion.
- Evolution alone, proximal mutation, distillation and the operator tools run.
"""
