"""What an evaluation of classifiers scores, tabulates, draws and says."""
