"""Result records, the files that hold them, and their display."""
