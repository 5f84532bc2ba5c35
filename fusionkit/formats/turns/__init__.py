"""Who speaks when: RTTM files, Praat TextGrids and Audacity label tracks."""
