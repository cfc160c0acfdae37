"""What every check shares: the report, its rules, errors, configuration and waivers."""
