"""What runs where and what is held, with the indexes over it. No policy is decided here."""
