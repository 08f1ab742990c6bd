"""Tables in text files: rows, the meaning of their columns, and plain CSV sequences."""
