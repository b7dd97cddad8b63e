"""Train beside the controls, and say whether the graph helped."""
