"""Filters: models that are to catch one class at a threshold, and are measured by their recall."""
