"""Runs the suite on real libraries, confirms their known bugs, and writes reports/scoreboard/."""
