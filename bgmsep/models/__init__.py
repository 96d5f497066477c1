"""The music prior: a network that says how much of each time-frequency cell is not music."""
