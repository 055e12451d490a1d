"""Heuristics that rank: words, dates, clusters and the calibration."""
