"""Scores of predictions, their intervals, and the reports that eval.py prints."""
