"""From a pack and task data to a checkpoint, and to a verdict on whether the graph helped."""
