"""Heuristics that suspect a text: patterns, de-obfuscation, thresholds and the baseline."""
