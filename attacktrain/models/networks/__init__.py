"""A torch module with its tokenizer, for each kind of model."""
