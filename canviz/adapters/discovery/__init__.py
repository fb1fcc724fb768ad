"""Finding a user's attention, gates, embeddings and hidden units, by watching and by experiment."""
