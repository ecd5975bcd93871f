"""Answers from one state of an index. Nothing here writes."""
