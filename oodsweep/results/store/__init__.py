"""What a run folder stores: the memo, the dataset and the lock."""
