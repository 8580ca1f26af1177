"""The work of `ctx rollout`."""
