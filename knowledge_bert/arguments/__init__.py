"""What a call may be given. Nothing here imports torch until a run is checked, so that `--help` is quick."""
