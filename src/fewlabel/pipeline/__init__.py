"""What every task's training shares: config, budget, splits, validation and self-training."""
