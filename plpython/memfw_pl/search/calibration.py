"""The constants of the ranking. Every receipt names them."""

COUNTS = {"candidates": 50, "postings": 2000, "fewest": 100}
THOUSANDTHS = {
    "bm25_k1": 1200,
    "bm25_b": 500,
    "words": 500,
    "previous": 500,
    "next": 250,
    "further": 150,
    "session": 1000,
    "speaker": 1400,
    "named": 3000,
    "period": 2000,
    "suspect": 500,
    "trust": 30,
}
CALIBRATION = COUNTS | THOUSANDTHS
