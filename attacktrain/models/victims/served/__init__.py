"""A classifier behind an OpenAI-compatible chat endpoint."""
