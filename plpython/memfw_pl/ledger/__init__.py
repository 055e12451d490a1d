"""The trusted rules: what may be signed, and what verifies. No I/O and no heuristics."""
