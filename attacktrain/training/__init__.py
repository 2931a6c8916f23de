"""The Trainer, its methods, optimizers and checkpoints."""
