"""Use a trained model: open it, predict, explain and export."""
