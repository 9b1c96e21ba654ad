"""An example agent, a Spanish tax advisor, with its golden suite and its traffic. Its model is scripted."""
