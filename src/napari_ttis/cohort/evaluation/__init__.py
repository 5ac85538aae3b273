"""Does TTIS help on this cohort? The paper's protocol, on the user's own slides."""
