"""Questions. A language builds a `plan`, `execute` gives columns and evidence, and `encode` writes them out."""
