"""CoCoLM and EIGEN from scratch. The README gives a reading order."""
