"""`judge`: chooses queries and results, and labels them by a model, by clicks or by people."""
