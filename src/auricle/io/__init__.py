"""Atomic file output, and readers for text files and tables."""

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".rf64", ".w64", ".caf", ".amb")
# Containers that PyAV reads, with FFmpeg's name for their format.
MEDIA_FORMATS = dict.fromkeys((".m4a", ".mp4", ".mov"), "mov") | dict.fromkeys(
    (".mkv", ".mka", ".webm"), "matroska"
)
