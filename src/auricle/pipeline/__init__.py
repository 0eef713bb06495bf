"""The path from audio blocks to tracks, which connects the stages."""
