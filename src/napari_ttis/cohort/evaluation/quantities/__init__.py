"""What an evaluation of survival or regression models scores, tabulates, draws and says."""
