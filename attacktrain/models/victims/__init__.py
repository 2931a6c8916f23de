"""What an attack may know of a model, and the runners that answer for it."""
