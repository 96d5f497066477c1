"""Train and evaluate audio-visual event localization baselines on original and cleaned audio."""
