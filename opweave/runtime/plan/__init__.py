"""From a graph to a plan that runs it."""
