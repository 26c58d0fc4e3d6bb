"""Business rules, which run after whichever pipeline did."""
