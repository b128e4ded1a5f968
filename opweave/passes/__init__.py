"""The passes from graph to loops. `pipeline` lists them in order."""
