"""From a pack and examples to a trained model, with its results and its card."""
