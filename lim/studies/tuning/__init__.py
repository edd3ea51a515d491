"""The experiment on tuning: its tables, and our claims L7 and L8."""
