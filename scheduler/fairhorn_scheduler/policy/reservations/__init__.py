"""The third law of progress: no starvation. Room is held for stuck work, against smaller work."""
