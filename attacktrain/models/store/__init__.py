"""Finding, loading and saving a model."""
