"""Learning to rank: the features, the model file, and scoring with it. Training is elsewhere."""
