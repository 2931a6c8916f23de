"""From texts and their edits to token ids."""
