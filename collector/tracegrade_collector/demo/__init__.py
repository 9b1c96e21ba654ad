"""An example agent with a scripted model, and its golden suite."""
