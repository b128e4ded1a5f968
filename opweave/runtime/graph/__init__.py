"""Pending work: its nodes, when it runs, and what a run stores."""
