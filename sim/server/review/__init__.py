"""Is a patched build worse than its base? docs/reference/review.md says how that is decided."""
