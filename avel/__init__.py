"""Audio-visual event localization on original and cleaned audio. It has no commands yet."""
