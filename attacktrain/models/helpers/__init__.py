"""Pretrained models that propose and judge edits."""
