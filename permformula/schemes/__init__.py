"""How the data is redrawn. Sees arrays only."""
