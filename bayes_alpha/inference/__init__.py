"""From data to a belief: asymptotics, PyMC and refitting."""
