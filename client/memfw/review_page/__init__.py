"""The local page for reviewers."""
